#pragma once

#include <vector>

#include "nodes/audio/signal/resampler.h"
#include "runtime/random.h"
#include "runtime/value.h"

// Changes to audio. Each vector holds one number for each item.
namespace flowrun {

Value scale_items(const Value& audio, const std::vector<double>& factors);

/// Adds white noise that lies `snr_db` below each item's own level, and none to the padding.
Value add_noise(const Value& audio, const std::vector<double>& snr_db, Random& random);

/// Plays one item `factor` times as fast, which also shifts its pitch. The length stays: the end
/// is cut off, or padded.
Value change_speed(const Value& audio, double factor, Resampler::Quality quality);

}  // namespace flowrun
