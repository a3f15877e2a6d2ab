#pragma once

#include <algorithm>
#include <cstdint>

#include "nodes/kernels/simd.h"

// The transforms of Winograd's method, as a small matrix times rows of channels.
namespace flowrun::kernels::conv::inline FLOWRUN_SIMD {

/// A matrix [rows][depth], or the transpose of one that is stored [depth][rows].
struct Mixing {
  const float* factors;
  std::int64_t rows;
  std::int64_t depth;
  bool transposed = false;
};

struct MixedRows {
  const float* from;
  std::int64_t from_stride;
  float* to;
  std::int64_t to_stride;
  std::int64_t width;
};

constexpr int most_mixed =
    simd::target == InstructionSet::avx512 ? 17 : 12;  // They fit in registers.

/// Takes in `Depth` of the sources, from `first` on.
template <int Depth>
[[gnu::noinline]] void mix_some_rows(const Mixing& mixing, std::int64_t first,
                                     const MixedRows& rows) {
  const std::int64_t count = mixing.rows;
  const std::int64_t row_step = mixing.transposed ? 1 : mixing.depth;
  const std::int64_t depth_step = mixing.transposed ? count : 1;
  const auto [from, from_stride, to, to_stride, width] = rows;
  const float* const all_factors = mixing.factors + (first * depth_step);
  for (std::int64_t at = 0; at < width; at += simd::lanes) {
    const std::int64_t lanes = std::min(simd::lanes, width - at);
    simd::Vec sources[Depth];
#pragma GCC unroll 17
    for (int n = 0; n < Depth; ++n)
      sources[n] = simd::load(from + ((first + n) * from_stride) + at, lanes);
    const float* factors = all_factors;
    float* target = to + at;
    for (std::int64_t row = 0; row < count; ++row, factors += row_step, target += to_stride) {
      simd::Vec sums[2] = {first > 0 ? simd::load(target, lanes) : simd::Vec{}, {}};
#pragma GCC unroll 17
      for (int n = 0; n < Depth; ++n) sums[n % 2] += sources[n] * factors[n * depth_step];
      simd::store(target, sums[0] + sums[1], lanes);
    }
  }
}

template <int Depth = most_mixed>
void mix_rows_from(const Mixing& mixing, std::int64_t first, const MixedRows& rows) {
  if (mixing.depth - first >= Depth) {
    mix_some_rows<Depth>(mixing, first, rows);
  } else if constexpr (Depth > 1) {
    mix_rows_from<Depth - 1>(mixing, first, rows);
  }
}

/// Makes rows of `width` floats from others, which lie a stride apart.
inline void mix_rows(const Mixing& mixing, const float* from, std::int64_t from_stride, float* to,
                     std::int64_t to_stride, std::int64_t width) {
  for (std::int64_t first = 0; first < mixing.depth; first += most_mixed)
    mix_rows_from(mixing, first, {from, from_stride, to, to_stride, width});
}

}  // namespace flowrun::kernels::conv::inline FLOWRUN_SIMD
