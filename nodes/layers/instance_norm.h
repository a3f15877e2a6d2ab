#pragma once

#include <optional>

#include "runtime/value.h"

namespace flowrun {

/// Gives each channel of each image in [batch, channels, height, width] a mean of 0 and a deviation
/// of `gain`, in float32. It then adds `bias` [channels], applies a leaky ReLU, and clamps to
/// ±`limit`.
Tensor instance_norm(const Tensor& input, double gain, const Tensor& bias, double leaky_slope,
                     std::optional<double> limit);

}  // namespace flowrun
