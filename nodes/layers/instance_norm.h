#pragma once

#include "nodes/kernels/activation/leaky.h"
#include "runtime/value.h"

namespace flowrun {

/// Gives each channel of each image in [batch, channels, height, width] a mean of 0 and a deviation
/// of `gain`, in float32. It then adds `bias` [channels], and applies the activation.
Tensor instance_norm(const Tensor& input, double gain, const Tensor& bias,
                     kernels::Leaky activation);

}  // namespace flowrun
