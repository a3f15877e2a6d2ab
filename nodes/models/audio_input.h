#pragma once

#include <cstdint>
#include <optional>

#include "core/spec.h"
#include "runtime/model.h"

namespace flowrun {

/// The tensor [batch, channels, samples] of a model's audio input. Throws InputError unless it has
/// that shape and, where both the model and the value have a rate, the model's rate.
/// Only the last piece of a `stream` may be empty.
Tensor audio_input(const Value& value, std::int64_t channels, std::optional<std::int64_t> rate,
                   const Stream* stream = nullptr);

/// The tensor [batch, size, frames] of a vocoder's input. Throws InputError for any other.
Tensor vocoder_input(const Value& features, std::int64_t size);

/// The options `sample_rate` and `channels`, for a model that takes audio.
OptionSpec model_rate_option(std::int64_t default_value);
OptionSpec model_channels_option();

}  // namespace flowrun
