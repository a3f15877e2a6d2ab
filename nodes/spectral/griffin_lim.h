#pragma once

#include <cstdint>

#include "nodes/spectral/mel.h"
#include "runtime/random.h"

namespace flowrun {

/// Magnitudes [..., frames, bins], none negative, whose mel bands come close to [..., frames,
/// mels].
Tensor from_mel(const Tensor& bands, const MelSettings& settings);

/// Audio [batch, samples] whose spectrum has about these magnitudes [batch, frames, bins], by the
/// fast Griffin-Lim algorithm.
Tensor griffin_lim(const Tensor& magnitudes, const StftSettings& settings, std::int64_t iterations,
                   Random& random);

}  // namespace flowrun
