#include "nodes/kernels/activation/snake.h"

#include "nodes/kernels/simd.h"

namespace flowrun::kernels {
namespace {

using simd::Vec;

/// Less a multiple of pi, so within pi / 2 of zero. That changes the sign of both sine and cosine,
/// which only occur in pairs here.
Vec reduced(Vec angle) {
  constexpr float rounder = 0x1.8p23F;
  const Vec turns = ((angle * 0.318309886F) + rounder) - rounder;
  return (angle - (turns * 3.14159274F)) + (turns * 8.74227766e-8F);
}

Vec sine(Vec x) {
  const Vec square = x * x;
  Vec series = (square * (-1.0F / 39916800)) + (1.0F / 362880);
  series = (series * square) - (1.0F / 5040);
  series = (series * square) + (1.0F / 120);
  series = (series * square) - (1.0F / 6);
  return (series * square * x) + x;
}

Vec cosine(Vec x) {
  const Vec half = sine(x * 0.5F);
  return 1 - (2 * half * half);
}

}  // namespace

template <>
void snake_forward<simd::target>(const SnakeFrames& frames, float* output) {
  for (std::int64_t row = 0; row < frames.frames * frames.channels; row += frames.channels) {
    simd::for_each_vector(frames.channels, [=](auto at, auto lanes) {
      const Vec value = simd::load(frames.input + row + at, lanes);
      const Vec wave = sine(reduced(value * simd::load(frames.alpha + at, lanes)));
      simd::store(output + row + at, value + (wave * wave * simd::load(frames.inverse + at, lanes)),
                  lanes);
    });
  }
}

template <>
void snake_backward<simd::target>(const SnakeFrames& frames, const float* output_gradient,
                                  float* input_gradient, float* alpha_gradient) {
  for (std::int64_t row = 0; row < frames.frames * frames.channels; row += frames.channels) {
    simd::for_each_vector(frames.channels, [=](auto at, auto lanes) {
      const Vec value = simd::load(frames.input + row + at, lanes);
      const Vec alpha = simd::load(frames.alpha + at, lanes);
      const Vec inverse = simd::load(frames.inverse + at, lanes);
      const Vec gradient = simd::load(output_gradient + row + at, lanes);
      const Vec angle = reduced(value * alpha);
      const Vec scaled = sine(angle) * inverse;
      const Vec slope = 2 * scaled * cosine(angle);
      simd::store(input_gradient + row + at, gradient * (1 + (alpha * slope)), lanes);
      simd::store(alpha_gradient + at,
                  simd::load(alpha_gradient + at, lanes) +
                      (gradient * ((value * slope) - (scaled * scaled))),
                  lanes);
    });
  }
}

}  // namespace flowrun::kernels
