#pragma once

#include <ATen/Context.h>
#include <ATen/core/Tensor.h>
#include <c10/core/DispatchKeySet.h>
#include <c10/core/impl/LocalDispatchKeySet.h>

namespace flowrun {

/// Turns autocast off on this thread while it lives, for maths that fewer bits would spoil. It also
/// keeps TF32 out of `Linear` and of plain matrix products, but not out of cuDNN.
class FullPrecision {
  c10::impl::ExcludeDispatchKeyGuard guard_{c10::autocast_dispatch_keyset};
  at::NoTF32Guard no_tf32_;
};

/// `at::linear`, without TF32 in any pass. The guard alone has ended by the backward pass, and
/// CUDA's product with a bias does not heed it.
at::Tensor precise_linear(const at::Tensor& input, const at::Tensor& weight,
                          const at::Tensor& bias = {});

}  // namespace flowrun
