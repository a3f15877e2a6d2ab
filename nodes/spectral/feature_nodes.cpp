#include <ATen/ATen.h>
#include <fmt/format.h>

#include <optional>
#include <string>
#include <vector>

#include "nodes/audio/signal/limits.h"
#include "nodes/spectral/griffin_lim.h"
#include "nodes/spectral/mel.h"
#include "nodes/spectral/mel_scales.h"
#include "nodes/spectral/stft.h"
#include "nodes/spectral/stft_options.h"
#include "runtime/registry.h"

namespace flowrun {
namespace {

std::vector<OptionSpec> spectrogram_options() {
  std::vector<OptionSpec> options = stft_options();
  options.insert(
      options.end(),
      {{"power", OptionKind::integer, "1 gives magnitudes, 2 their squares", 1, between(1, 2)},
       {.name = "log",
        .kind = OptionKind::text,
        .help = "The logarithm to take of the result",
        .default_value = "none",
        .choices = {"none", "ln", "log10"}},
       {"floor", OptionKind::number, "The least value, applied before a logarithm", 1e-5,
        at_least(1e-30)}});
  return options;
}

void check_spectrogram(const Options& options, const std::vector<std::string>& wires,
                       const ReportError& report_error) {
  check_stft_options(options, wires, report_error);
  if (options.has("max_hz") && options.number("max_hz") <= options.number("min_hz")) {
    report_error("max_hz",
                 fmt::format("max_hz = {} is not above min_hz = {}", options.number("max_hz"),
                             options.number("min_hz")),
                 "raise 'max_hz', or leave it out");
  }
}

MelSettings read_mel_settings(const Options& options, std::int64_t rate) {
  const double highest = static_cast<double>(rate) / 2;
  const MelSettings filters{.rate = rate,
                            .n_fft = options.integer("n_fft"),
                            .mels = options.integer("mels"),
                            .min_hz = options.number("min_hz"),
                            .max_hz = options.has("max_hz") ? options.number("max_hz") : highest,
                            .htk = options.text("filters") == "htk"};
  if (filters.max_hz > highest || filters.min_hz >= highest) {
    throw InputError(fmt::format(
        "the mel bands span {} to {} Hz, but audio at {} Hz ends at {} Hz; lower 'min_hz' and "
        "'max_hz', or resample the audio",
        filters.min_hz, filters.max_hz, rate, highest));
  }
  return filters;
}

class StftNode : public Node {
 public:
  static NodeSpec spec() {
    return {.type = "stft",
            .help = "The spectrogram of one item or of a batch",
            .inputs = {audio_port({"audio", "[..., samples]"})},
            .outputs = per_item({{"spectrogram", "[..., n_fft / 2 + 1, frames]"}}),
            .options = spectrogram_options(),
            .check = check_spectrogram};
  }

  explicit StftNode(const NodeSetup& setup)
      : stft_(read_stft_settings(setup.options)),
        squared_(setup.options.integer("power") == 2),
        log_(setup.options.text("log")),
        floor_(setup.options.number("floor")),
        lane_(setup.node.lane) {}

  void run(Call& call) override {
    const Value& audio = call.in("audio");
    const Value frames = spectrum_of_input(audio, stft_, lane_);
    const Tensor spectrum = frames.tensor();
    Tensor result = to_bands(squared_ ? spectral_power(spectrum) : spectrum.abs(), audio);
    if (log_ == "ln") result = result.clamp_min(floor_).log();
    if (log_ == "log10") result = result.clamp_min(floor_).log10();
    const Lengths lengths = frames.padded() ? Lengths(frames.lengths().ends(), -1) : Lengths();
    call.out("spectrogram", Value(result.transpose(-1, -2).contiguous()).with_lengths(lengths));
  }

 private:
  [[nodiscard]] virtual Tensor to_bands(const Tensor& bins, const Value& /*audio*/) const {
    return bins;
  }

  StftSettings stft_;
  bool squared_;
  std::string log_;
  double floor_;
  Lane lane_;
};

class MelNode : public StftNode {
 public:
  static NodeSpec spec() {
    NodeSpec spec = StftNode::spec();
    spec.type = "mel";
    spec.help = "The mel spectrogram of one item or of a batch";
    spec.outputs = per_item({{"spectrogram", "[..., mels, frames]"}});
    spec.options.insert(
        spec.options.end(),
        {{"mels", OptionKind::integer, "Mel bands", 80, between(1, 1024)},
         {"min_hz", OptionKind::number, "Where the lowest band starts", 0.0, at_least(0)},
         {.name = "max_hz",
          .kind = OptionKind::number,
          .help = "Where the highest band ends; half the sample rate when left out",
          .range = above(0),
          .optional = true},
         mel_filters_option()});
    return spec;
  }

  explicit MelNode(const NodeSetup& setup) : StftNode(setup), options_(&setup.options) {}

 private:
  [[nodiscard]] Tensor to_bands(const Tensor& bins, const Value& audio) const override {
    return to_mel(bins, read_mel_settings(*options_, audio.audio().rate));
  }

  const Options* options_;
};

class GriffinLimNode : public Node {
 public:
  static NodeSpec spec() {
    NodeSpec spec = MelNode::spec();
    spec.type = "griffin_lim";
    spec.help = "Guesses audio that `mel`, with the same options, would turn into this spectrogram";
    spec.inputs = {
        {.name = "spectrogram", .help = "[batch, mels, frames]", .gradient = Gradient::stops}};
    spec.outputs = per_item({audio_port({"audio", "[batch, 1, samples]"})});
    std::erase_if(spec.options, [](const OptionSpec& option) { return option.name == "floor"; });
    spec.options.insert(spec.options.end(),
                        {{.name = "rate",
                          .kind = OptionKind::integer,
                          .help = "The audio has this sample rate, in Hz",
                          .range = between(min_sample_rate, max_sample_rate),
                          .sets = AudioFact::rate},
                         {"iterations", OptionKind::integer, "Rounds of improving the phases", 60,
                          between(0, 10'000)}});
    spec.placement = Placement::step;
    return spec;
  }

  explicit GriffinLimNode(const NodeSetup& setup)
      : options_(&setup.options),
        filters_(read_mel_settings(setup.options, setup.options.integer("rate"))) {}

  void run(Call& call) override {
    Tensor bands = call.in("spectrogram").tensor().detach().to(at::kFloat);
    if (bands.dim() != 3 || bands.size(1) != filters_.mels) {
      throw InputError(fmt::format(
          "it takes [batch, {}, frames]; set 'mels', or transpose the input", filters_.mels));
    }
    if (options_->text("log") == "ln") bands = bands.exp();
    if (options_->text("log") == "log10") bands = at::pow(10, bands);
    const Lengths& frames = call.in("spectrogram").lengths();
    Tensor magnitudes = from_mel(frames.filled(bands).transpose(1, 2).clamp_min(0), filters_);
    if (options_->integer("power") == 2) magnitudes = magnitudes.sqrt();
    const StftSettings stft = read_stft_settings(*options_);
    const Tensor audio =
        griffin_lim(magnitudes, stft, options_->integer("iterations"), call.random());
    const Lengths samples =
        frames ? Lengths((frames.ends() - 1) * stft.hop + (stft.n_fft - (2 * stft.padding)), -1)
               : Lengths();
    call.out("audio", Value(audio.unsqueeze(1), {.rate = filters_.rate}).with_lengths(samples));
  }

 private:
  const Options* options_;
  MelSettings filters_;
};

const Register<GriffinLimNode> griffin_lim_type;
const Register<StftNode> stft_type;
const Register<MelNode> mel_type;

}  // namespace
}  // namespace flowrun
