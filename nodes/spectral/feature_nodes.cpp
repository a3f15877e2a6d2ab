#include <ATen/ATen.h>
#include <fmt/format.h>

#include <optional>
#include <string>
#include <vector>

#include "nodes/spectral/mel.h"
#include "nodes/spectral/stft.h"
#include "runtime/registry.h"

namespace flowrun {
namespace {

std::vector<OptionSpec> spectrogram_options() {
  return {
      {"n_fft", OptionKind::integer, "The FFT's length, in samples", 1024, fft_length_range},
      {"hop", OptionKind::integer, "Samples from one frame to the next", 256, between(1, 65536)},
      {.name = "window",
       .kind = OptionKind::integer,
       .help = "The Hann window's length; `n_fft` when left out",
       .range = fft_length_range,
       .optional = true},
      {.name = "padding",
       .kind = OptionKind::text,
       .help = "Reflects n_fft / 2 samples at each end, or (n_fft - hop) / 2, or none",
       .fallback = "center",
       .choices = {"center", "same", "none"}},
      {"power", OptionKind::integer, "1 gives magnitudes, 2 their squares", 1, between(1, 2)},
      {.name = "log",
       .kind = OptionKind::text,
       .help = "The logarithm to take of the result",
       .fallback = "none",
       .choices = {"none", "ln", "log10"}},
      {"floor", OptionKind::number, "The least value, applied before a logarithm", 1e-5,
       at_least(1e-30)}};
}

void check_spectrogram(const Options& options, const std::vector<std::string>& /*wires*/,
                       const Complain& complain) {
  const std::int64_t n_fft = options.integer("n_fft");
  for (const char* name : {"hop", "window"}) {
    if (options.has(name) && options.integer(name) > n_fft) {
      complain(name,
               fmt::format("{} = {} is longer than n_fft = {}", name, options.integer(name), n_fft),
               fmt::format("shorten '{}', or raise 'n_fft'", name));
    }
  }
  if (options.has("max_hz") && options.number("max_hz") <= options.number("min_hz")) {
    complain("max_hz",
             fmt::format("max_hz = {} is not above min_hz = {}", options.number("max_hz"),
                         options.number("min_hz")),
             "raise 'max_hz', or leave it out");
  }
}

StftSettings read_stft_settings(const Options& options) {
  const std::int64_t n_fft = options.integer("n_fft");
  const std::int64_t hop = options.integer("hop");
  StftSettings settings{.n_fft = n_fft,
                        .hop = hop,
                        .window = options.has("window") ? options.integer("window") : n_fft};
  if (options.text("padding") == "center") settings.padding = n_fft / 2;
  if (options.text("padding") == "same") settings.padding = (n_fft - hop) / 2;
  return settings;
}

class StftNode : public Node {
 public:
  static NodeSpec spec() {
    return {.type = "stft",
            .help = "The spectrogram of one item or of a batch",
            .inputs = {{"audio", "[..., samples]"}},
            .outputs = {{"spectrogram", "[..., n_fft / 2 + 1, frames]"}},
            .options = spectrogram_options(),
            .check = check_spectrogram};
  }

  explicit StftNode(const NodeSetup& setup)
      : stft_(read_stft_settings(setup.options)),
        squared_(setup.options.integer("power") == 2),
        log_(setup.options.text("log")),
        floor_(setup.options.number("floor")),
        in_data_lane_(setup.node.lane == Lane::data) {}

  void run(Call& call) override {
    const Value& audio = call.in("audio");
    const Tensor spectrum = transform(audio.tensor());
    Tensor result = to_bands(squared_ ? spectral_power(spectrum) : spectrum.abs(), audio);
    if (log_ == "ln") result = result.clamp_min(floor_).log();
    if (log_ == "log10") result = result.clamp_min(floor_).log10();
    call.out("spectrogram", result.transpose(-1, -2).contiguous());
  }

 private:
  [[nodiscard]] virtual Tensor to_bands(const Tensor& bins, const Value& /*audio*/) const {
    return bins;
  }

  [[nodiscard]] Tensor transform(const Tensor& audio) const {
    try {
      return short_time_spectrum(audio, stft_);
    } catch (const AudioTooShort& error) {
      if (in_data_lane_) throw BadItem(error.what());
      throw;
    }
  }

  StftSettings stft_;
  bool squared_;
  std::string log_;
  double floor_;
  bool in_data_lane_;
};

class MelNode : public StftNode {
 public:
  static NodeSpec spec() {
    NodeSpec spec = StftNode::spec();
    spec.type = "mel";
    spec.help = "The mel spectrogram of one item or of a batch, with Slaney's filters";
    spec.outputs = {{"spectrogram", "[..., mels, frames]"}};
    spec.options.insert(
        spec.options.end(),
        {{"mels", OptionKind::integer, "Mel bands", 80, between(1, 1024)},
         {"min_hz", OptionKind::number, "Where the lowest band starts", 0.0, at_least(0)},
         {.name = "max_hz",
          .kind = OptionKind::number,
          .help = "Where the highest band ends; half the sample rate when left out",
          .range = above(0),
          .optional = true}});
    return spec;
  }

  explicit MelNode(const NodeSetup& setup)
      : StftNode(setup),
        filters_{.n_fft = setup.options.integer("n_fft"),
                 .mels = setup.options.integer("mels"),
                 .min_hz = setup.options.number("min_hz")} {
    if (setup.options.has("max_hz")) max_hz_ = setup.options.number("max_hz");
  }

 private:
  [[nodiscard]] Tensor to_bands(const Tensor& bins, const Value& audio) const override {
    MelSettings filters = filters_;
    filters.rate = audio.audio().rate;
    const double highest = static_cast<double>(filters.rate) / 2;
    filters.max_hz = max_hz_.value_or(highest);
    if (filters.max_hz > highest || filters.min_hz >= highest) {
      throw InputError(fmt::format(
          "the mel bands span {} to {} Hz, but audio at {} Hz ends at {} Hz; lower 'min_hz' and "
          "'max_hz', or resample the audio",
          filters.min_hz, filters.max_hz, filters.rate, highest));
    }
    return to_mel(bins, filters);
  }

  MelSettings filters_;  ///< Without what depends on the audio's rate.
  std::optional<double> max_hz_;
};

const Register<StftNode> stft_type;
const Register<MelNode> mel_type;

}  // namespace
}  // namespace flowrun
