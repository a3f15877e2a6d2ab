#pragma once

#include <cstdint>

#include "runtime/value.h"

namespace flowrun {

/// Pads both axes of [batch, channels, height, width] with zeros, and smooths each channel with the
/// 4 x 4 binomial filter times `gain`, in float32. A side changes by before + after - 3; both are
/// from 0 to 3.
Tensor binomial_blur(const Tensor& input, std::int64_t before, std::int64_t after, double gain = 1);

/// Every other pixel of `binomial_blur(input, 1, 1)`, without computing the rest.
Tensor binomial_halved(const Tensor& input);

/// Puts zeros between the pixels, and blurs that with a padding of 2. Each side doubles.
Tensor binomial_doubled(const Tensor& input, double gain);

}  // namespace flowrun
