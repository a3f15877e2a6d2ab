#include "nodes/models/audio_input.h"

#include <fmt/format.h>

#include "core/diagnostic.h"

namespace flowrun {

Tensor audio_input(const Value& value, std::int64_t channels, std::optional<std::int64_t> rate,
                   const Stream* stream) {
  if (!value.is_tensor() || value.tensor().dim() != 3 ||
      (value.tensor().numel() == 0 && (stream == nullptr || !stream->ends))) {
    throw InputError(fmt::format(
        "the model takes audio [batch, channels, samples], but got {}; wire it to the audio of a "
        "'batch' node",
        value.describe()));
  }
  if (value.tensor().size(1) != channels) {
    throw InputError(fmt::format(
        "the model has channels = {0}, but got {1}; mix the audio to {0}, or set the model's "
        "'channels' to {2}",
        channels, value.describe(), value.tensor().size(1)));
  }
  if (rate && value.is_audio() && value.audio().rate != *rate) {
    throw InputError(fmt::format(
        "the model works at {0} Hz, but got {1}; resample the audio to {0} Hz, or change the "
        "model's 'sample_rate'",
        *rate, value.describe()));
  }
  return value.tensor();
}

Tensor vocoder_input(const Value& features, std::int64_t size) {
  if (features.tensor().dim() == 3 && features.tensor().size(1) == size) return features.tensor();
  throw InputError(fmt::format(
      "the vocoder takes features [batch, {}, frames], but got {}; use a vocoder that was "
      "trained on these features, or set its feature_size",
      size, features.describe()));
}

OptionSpec model_rate_option(std::int64_t default_value) {
  return {.name = "sample_rate",
          .kind = OptionKind::integer,
          .help = "The audio has this sample rate, in Hz",
          .default_value = default_value,
          .range = between(1, 768000),
          .sets = AudioFact::rate};
}

OptionSpec model_channels_option() {
  return {.name = "channels",
          .kind = OptionKind::integer,
          .help = "The audio has this many channels",
          .default_value = 1,
          .range = between(1, 64),
          .sets = AudioFact::channels};
}

}  // namespace flowrun
