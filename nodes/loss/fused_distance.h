#pragma once

#include "runtime/value.h"

namespace flowrun {

struct Distance {
  Tensor mean;              ///< Of |values - target|. Its gradient reaches `values` alone.
  Tensor target_magnitude;  ///< The mean of |target|.
};

/// Whether the kernels take these tensors of one shape: both must lie alike in memory, without
/// gaps.
bool can_fuse_distance(const Tensor& target, const Tensor& values);

/// One pass over both tensors, and one more for the gradient. Saves nothing but them.
Distance fused_distance(const Tensor& target, const Tensor& values);

}  // namespace flowrun
