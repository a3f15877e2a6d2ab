#pragma once

#include <cstdint>
#include <limits>

#include "nodes/kernels/simd.h"

// Functions of each lane, for *.simd.cpp files alone. All keep NaN.
namespace flowrun::kernels::simd::inline FLOWRUN_SIMD {

inline Vec abs(Vec x) {
  return __builtin_bit_cast(Vec, __builtin_bit_cast(IntVec, x) & 0x7fffffff);
}

inline Vec sign(Vec x) { return x > 0 ? broadcast(1) : (x < 0 ? broadcast(-1) : x); }

inline Vec sigmoid(Vec x) {
  const Vec small = exp_minus(-abs(x), 0);
  return (x < 0 ? small : broadcast(1)) / (small + 1);
}

inline Vec tanh(Vec x) {
  const Vec below = exp_minus(abs(x) * -2, 1);
  return (x < 0 ? below : -below) / (below + 2);
}

/// For an x that is positive and not subnormal.
inline Vec log10(Vec x) {
  constexpr std::int32_t root_of_half = 0x3f3504f3;
  constexpr float infinity = std::numeric_limits<float>::infinity();
  // x = 2^exponent * rest, with rest within a factor of sqrt(2) from 1.
  const IntVec bits = __builtin_bit_cast(IntVec, abs(x));
  const IntVec exponent = (bits - root_of_half) >> 23;
  const Vec rest = __builtin_bit_cast(Vec, bits - (exponent << 23));
  // ln(rest) = 2 atanh(ratio)
  const Vec ratio = (rest - 1) / (rest + 1);
  const Vec square = ratio * ratio;
  Vec series = (square * (1.0F / 9)) + (1.0F / 7);
  series = (series * square) + (1.0F / 5);
  series = (series * square) + (1.0F / 3);
  series = (series * square * ratio) + ratio;
  const Vec result =
      (__builtin_convertvector(exponent, Vec) * 0.301029996F) + (series * 0.868588964F);
  return x < infinity ? result : x;
}

/// Of the first `count` lanes.
inline double sum(Vec x, std::int64_t count = lanes) {
  double total = 0;
  for (std::int64_t lane = 0; lane < count; ++lane) total += x[lane];
  return total;
}

}  // namespace flowrun::kernels::simd::inline FLOWRUN_SIMD
