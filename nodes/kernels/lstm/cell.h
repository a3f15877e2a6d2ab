#pragma once

#include <cstdint>

#include "nodes/kernels/instruction_set.h"

// One item at one time in an LSTM. Gates are four runs of `width` floats: input, forget, candidate
// and output. `width` is a number of whole vectors.
namespace flowrun::kernels::lstm {

struct Cell {
  std::int64_t width;
  float* gates;
  const float* state_before;
  float* state;
};

/// Adds the bias to the gates and activates them in place; writes the state and the output.
template <InstructionSet>
void cell_forward(const Cell& cell, const float* bias, float* output);

/// Writes the gradient of the gates before their activation, and moves `state_gradient` one step
/// back in time.
template <InstructionSet>
void cell_backward(const Cell& cell, const float* output_gradient, float* state_gradient,
                   float* gate_gradient);

}  // namespace flowrun::kernels::lstm
