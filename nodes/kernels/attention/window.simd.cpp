#include "nodes/kernels/attention/window.h"

#include "nodes/kernels/simd_math.h"

namespace flowrun::kernels {
namespace {

using simd::lanes;
using simd::Vec;

/// Halves the vector again and again, where a running sum would wait for each lane in turn.
float sum_of_lanes(Vec x) {
  using Four = float __attribute__((vector_size(4 * sizeof(float))));
  Four parts[lanes / 4];
  __builtin_memcpy(parts, &x, sizeof x);
  Four sum = parts[0] + parts[1];
  if constexpr (lanes > 8) sum += parts[(lanes / 4) - 2] + parts[(lanes / 4) - 1];
  return (sum[0] + sum[2]) + (sum[1] + sum[3]);
}

}  // namespace

template <>
void attend_to_window<simd::target>(const AttentionWindow& window, float* scores, float* output) {
  const AttentionWindow own = window;
  float highest = -std::numeric_limits<float>::infinity();
  for (std::int64_t frame = 0; frame < own.frames; ++frame) {
    const float* const key = own.keys + (frame * own.stride);
    Vec products = {};
    simd::for_each_vector(own.width, [&](auto at, auto count) {
      products += simd::load(own.query + at, count) * simd::load(key + at, count);
    });
    scores[frame] = sum_of_lanes(products) * own.scale;
    highest = scores[frame] > highest ? scores[frame] : highest;
  }
  Vec total = {};
  simd::for_each_vector(own.frames, [&](auto at, auto count) {
    simd::store(scores + at, simd::exp_minus(simd::load(scores + at, count) - highest, 0), count);
    total += simd::load(scores + at, count);
  });
  const float share = 1 / sum_of_lanes(total);
  simd::for_each_vector(own.width, [&](auto at, auto count) {
    const auto term = [&](std::int64_t frame) {
      return scores[frame] * simd::load(own.values + (frame * own.stride) + at, count);
    };
    Vec sums[4] = {};
    std::int64_t frame = 0;
    for (; frame + 4 <= own.frames; frame += 4) {
#pragma GCC unroll 4
      for (int part = 0; part < 4; ++part) sums[part] += term(frame + part);
    }
    for (; frame < own.frames; ++frame) sums[0] += term(frame);
    simd::store(output + at, ((sums[0] + sums[1]) + (sums[2] + sums[3])) * share, count);
  });
}

}  // namespace flowrun::kernels
