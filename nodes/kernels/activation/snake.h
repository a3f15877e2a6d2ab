#pragma once

#include <cstdint>

#include "nodes/kernels/instruction_set.h"

namespace flowrun::kernels {

/// Frames whose channels follow each other in memory, and each channel's factors.
struct SnakeFrames {
  const float* input;
  const float* alpha;
  const float* inverse;  ///< 1 / (alpha + epsilon)
  std::int64_t frames;
  std::int64_t channels;
};

template <InstructionSet>
void snake_forward(const SnakeFrames& frames, float* output);

/// Adds to `alpha_gradient`.
template <InstructionSet>
void snake_backward(const SnakeFrames& frames, const float* output_gradient, float* input_gradient,
                    float* alpha_gradient);

}  // namespace flowrun::kernels
