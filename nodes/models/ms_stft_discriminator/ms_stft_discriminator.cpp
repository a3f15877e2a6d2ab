#include <fmt/format.h>

#include <algorithm>
#include <string>
#include <vector>

#include "nodes/models/audio_input.h"
#include "nodes/models/ms_stft_discriminator/spec.h"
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

class MsStftDiscriminator : public Model {
 public:
  static ModelSpec spec() { return ms_stft_discriminator_spec(); }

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
