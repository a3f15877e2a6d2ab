#pragma once

#include <cstdint>

#include "runtime/value.h"

namespace flowrun {

/// Pads both axes of [batch, channels, height, width] with zeros, and smooths each channel with the
/// 4 x 4 binomial filter times `gain`, in float32. A side changes by before + after - 3; both are
/// from 0 to 3.
Tensor binomial_blur(const Tensor& input, std::int64_t before, std::int64_t after, double gain = 1);

}  // namespace flowrun
