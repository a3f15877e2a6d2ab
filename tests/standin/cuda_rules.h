#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

#include <span>

namespace flowrun::standin {

/// Throws, as CUDA would, if tensors of the host stand among the arguments where they may not.
/// Counts the waits that CUDA would have.
void apply_cuda_rules(const c10::OperatorHandle& op, std::span<const c10::IValue> arguments);

}  // namespace flowrun::standin
