#pragma once

#include <cstdint>

#include "nodes/kernels/activation/leaky.h"
#include "nodes/kernels/instruction_set.h"

// An instance norm with a bias and an activation, on some pixels of one image whose channels are
// last. Sums are [2][channels], and are added to.
namespace flowrun::kernels {

struct NormedPixels {
  const float* input;
  std::int64_t pixels;
  std::int64_t channels;
  const float* centers;  ///< For each channel, as are the arrays below.
};

/// The sums of input - center, and of its square.
template <InstructionSet>
void sum_deviations(const NormedPixels& pixels, float* sums);

/// activation((input - center) * scale + bias)
template <InstructionSet>
void normalize_pixels(const NormedPixels& pixels, const float* scales, const float* biases,
                      Leaky activation, float* output);

struct NormedGradient {
  const float* gradient;
  const float* output;
  Leaky activation;
};

/// The sums of the gradient before the activation, and of that times input - center.
template <InstructionSet>
void sum_norm_gradient(const NormedPixels& pixels, const NormedGradient& from, float* sums);

/// With `factors` [3][channels]: first * that gradient + second * (input - center) + third.
template <InstructionSet>
void norm_input_gradient(const NormedPixels& pixels, const NormedGradient& from,
                         const float* factors, float* result);

}  // namespace flowrun::kernels
