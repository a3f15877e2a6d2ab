#include <fmt/format.h>

#include <algorithm>
#include <string>
#include <vector>

#include "nodes/models/audio_input.h"
#include "nodes/models/ms_stft_discriminator/stft_discriminator.h"
#include "runtime/registry.h"

namespace flowrun {
namespace {

std::vector<StftSettings> read_resolutions(const Options& options) {
  const std::vector<std::int64_t> n_ffts = options.integers("n_ffts");
  std::vector<StftSettings> resolutions;
  for (std::size_t index = 0; index < n_ffts.size(); ++index) {
    const auto listed = [&](const char* name, std::int64_t otherwise) {
      return options.has(name) ? options.integers(name).at(index) : otherwise;
    };
    resolutions.push_back({.n_fft = n_ffts[index],
                           .hop = listed("hops", n_ffts[index] / 4),
                           .window = listed("windows", n_ffts[index]),
                           .normalized = true});
  }
  return resolutions;
}

void check_resolutions(const Options& options, const std::vector<std::string>& /*wires*/,
                       const ReportError& report_error) {
  const std::vector<std::int64_t> n_ffts = options.integers("n_ffts");
  if (n_ffts.empty()) {
    report_error("n_ffts", "'n_ffts' is empty", "list at least one length, such as [1024]");
  }
  for (const char* name : {"hops", "windows"}) {
    if (options.has(name) &&
        !std::ranges::equal(options.integers(name), n_ffts, std::less_equal())) {
      report_error(name,
               fmt::format("{} = {} does not fit n_ffts = {}", name, options.literal(name).str(),
                           options.literal("n_ffts").str()),
               fmt::format("give one for each FFT and no longer than it, or leave '{}' out", name));
    }
  }
}

AudioNeeds discriminator_audio_needs(const Options& options) {
  AudioNeeds needs{.channels = options.integer("channels")};
  for (const std::int64_t n_fft : options.integers("n_ffts"))
    needs.least_samples = std::max(needs.least_samples, n_fft);
  return needs;
}

class MsStftDiscriminator : public Model {
 public:
  static ModelSpec spec() {
    using enum OptionKind;
    ModelSpec spec = {
        .type = "ms_stft_discriminator",
        .help = "Judges audio by its complex spectrograms, with one network for each resolution",
        .options = {model_channels_option(),
                    {"filters", integer, "The width of the hidden layers", 32, between(1, 1024)},
                    {"n_ffts", integers, "Each network's FFT length, in samples",
                     Literal::List{1024, 2048, 512}, fft_length_range},
                    {.name = "hops",
                     .kind = integers,
                     .help = "Each network's hop; a quarter of its FFT when left out",
                     .range = at_least(1),
                     .optional = true},
                    {.name = "windows",
                     .kind = integers,
                     .help = "Each network's Hann window; as long as its FFT when left out",
                     .range = fft_length_range,
                     .optional = true},
                    {"slope", number, "Of the leaky ReLU below zero", 0.2, between(0, 1)}},
        .methods = {{.name = "forward",
                     .help = "Judges a batch",
                     .inputs = {{"audio", "[batch, channels, samples]"}},
                     .outputs = {{"logits", "A list with one map for each network"},
                                 {"features", "A list of all networks' hidden layers' outputs"}}}},
        .check = check_resolutions,
        .audio_needs = discriminator_audio_needs};
    for (OptionSpec& option : spec.options) option.of_weights = true;
    return spec;
  }

  MsStftDiscriminator(const Options& options, const Random& random)
      : channels_(options.integer("channels")) {
    const Scope scope = Scope(*this, random) / "discriminators";
    for (const StftSettings& stft : read_resolutions(options)) {
      networks_.emplace_back(scope / std::ssize(networks_),
                             StftDiscriminator::Settings{.channels = channels_,
                                                         .filters = options.integer("filters"),
                                                         .slope = options.number("slope"),
                                                         .stft = stft});
      min_samples_ = std::max(min_samples_, stft.min_samples());
    }
  }

  [[nodiscard]] PaddingUse padding_use(const MethodCall& /*call*/) const override {
    return PaddingUse::masked;
  }

  void call(MethodCall& call) override {
    const Tensor audio = audio_input(call.ports.in("audio"), channels_, /*rate=*/{});
    if (audio.size(-1) < min_samples_) throw AudioTooShort(audio.size(-1), min_samples_);
    Value::List logits;
    Value::List features;
    logits.reserve(networks_.size());
    for (const StftDiscriminator& network : networks_) {
      logits.push_back(network.judge(call.ports.in("audio"), features));
    }
    call.ports.out("logits", logits);
    call.ports.out("features", features);
  }

 private:
  std::int64_t channels_;
  std::int64_t min_samples_ = 0;
  std::vector<StftDiscriminator> networks_;
};

const Register<MsStftDiscriminator> ms_stft_discriminator_type;

}  // namespace
}  // namespace flowrun
