#pragma once

#include <ATen/core/Tensor.h>

#include "nodes/kernels/instruction_set.h"

// The part of an LSTM layer that goes step by step. It records no tape. Tensors
// have a row for each time and item, in that order.
namespace flowrun::kernels::lstm {

/// What the forward pass leaves for the backward pass.
struct Trace {
  at::Tensor gates;   ///< [time * batch, 4 * width]
  at::Tensor states;  ///< [time + 1, batch, width], of which the first is the start.
};

/// Uninitialized [rows, 4 * width], whose rows are apart enough not to share their cache sets.
at::Tensor empty_gates(std::int64_t rows, std::int64_t width);

/// Returns the output [time, batch, width]. The gates must come holding the projected input.
/// `start` is the output and the state before the first time, [2, batch, width]; without it they
/// are zero, as the backward pass assumes.
at::Tensor run_forward(InstructionSet set, const Trace& trace, const at::Tensor& hidden_weight,
                       const at::Tensor& bias, const at::Tensor& start = {});

/// Returns the gradient of the gates before their activation.
at::Tensor run_backward(InstructionSet set, const Trace& trace, const at::Tensor& hidden_weight,
                        const at::Tensor& output_gradient);

}  // namespace flowrun::kernels::lstm
