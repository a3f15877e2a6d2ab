#pragma once

#include <ATen/core/Tensor.h>

namespace flowrun::kernels {

/// A float32 tensor's data, for reading. `data_ptr` would copy a lazy clone, and recent Clang
/// cannot link to LibTorch's `const_data_ptr<float>`.
inline const float* floats_of(const at::Tensor& tensor) {
  return static_cast<const float*>(tensor.const_data_ptr());
}

}  // namespace flowrun::kernels
