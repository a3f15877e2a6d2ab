#pragma once

#include <ATen/core/Tensor.h>
#include <c10/core/impl/LocalDispatchKeySet.h>

#include <initializer_list>

#include "nodes/kernels/instruction_set.h"

namespace flowrun::kernels {

/// Whether a hand-tuned kernel may stand in for ATen: kernels are on, autocast is off, and each
/// tensor that is defined is a plain float32 one on the CPU that is not empty.
inline bool eligible(std::initializer_list<at::Tensor> tensors) {
  for (const at::Tensor& tensor : tensors) {
    if (tensor.defined() &&
        (!tensor.is_cpu() || tensor.scalar_type() != at::kFloat ||
         tensor.layout() != at::kStrided || tensor.is_neg() || tensor.numel() == 0)) {
      return false;
    }
  }
  return c10::impl::tls_is_dispatch_key_excluded(c10::DispatchKey::AutocastCPU) &&
         instruction_set() != InstructionSet::aten;
}

}  // namespace flowrun::kernels
