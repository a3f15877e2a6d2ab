#include "nodes/models/critic_parts.h"

#include <ATen/ATen.h>

#include "nodes/models/audio_input.h"

namespace flowrun {

ModelSpec critic_spec(ModelSpec spec, std::string features_help) {
  spec.options.insert(spec.options.begin(), model_channels_option());
  for (OptionSpec& option : spec.options) option.of_weights = option.name != "omit";
  spec.methods = {{"forward",
                   "Judges a batch",
                   {audio_port({"audio", "[batch, channels, samples]"})},
                   per_item({{"logits", "A list with one map for each network"},
                             {"features", std::move(features_help)}})}};
  if (spec.audio_needs) return spec;
  spec.audio_needs = [](const Options& options) {
    return AudioNeeds{.channels = options.integer("channels")};
  };
  return spec;
}

OptionSpec normalize_option(bool default_value) {
  return {"normalize", OptionKind::flag,
          "Each item first loses its mean, and is scaled to a peak of 0.8", default_value};
}

OptionSpec omit_option(const char* default_value) {
  return {.name = "omit",
          .kind = OptionKind::text,
          .help =
              "What `features` leaves out: nothing, each first layer as in Vocos, or the logits as "
              "in DAC",
          .default_value = default_value,
          .choices = {"none", "first", "logits"}};
}

Tensor peak_normalized(const Tensor& audio) {
  const Tensor centred = audio - audio.mean(-1, /*keepdim=*/true);
  return 0.8 * centred / (centred.abs().amax(-1, /*keepdim=*/true) + 1e-9);
}

}  // namespace flowrun
