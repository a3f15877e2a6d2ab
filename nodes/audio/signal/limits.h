#pragma once

#include <cstdint>

// Bounds on audio, well above real use. They keep a false header from exhausting memory.
namespace flowrun {

constexpr std::int64_t min_sample_rate = 1'000;
constexpr std::int64_t max_sample_rate = 768'000;
constexpr std::int64_t max_audio_channels = 64;
/// In one item, over all channels: 2 GiB, or 93 minutes of stereo at 48 kHz.
constexpr std::int64_t max_item_samples = std::int64_t{1} << 29U;
/// Full scale is 1. Lossy decoders overshoot it, but nowhere near this far.
constexpr float max_sample_value = 16;

/// Throws BadItem when an item of this size is past the limit.
void check_item_size(std::int64_t channels, std::int64_t frames);

}  // namespace flowrun
