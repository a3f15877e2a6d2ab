#pragma once

#include "runtime/value.h"

namespace flowrun {

/// The integrated loudness of [channels, samples] in LUFS, after ITU-R BS.1770-4; -inf for silence.
/// Audio that is shorter than a block of 0.4 s counts as one.
double integrated_loudness(const Tensor& samples, const AudioInfo& audio);

}  // namespace flowrun
