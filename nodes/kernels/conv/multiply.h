#pragma once

#include <cstdint>

#include "nodes/kernels/conv/lookahead.h"
#include "nodes/kernels/simd.h"

// The matrix product in which convolutions spend their time.
namespace flowrun::kernels::conv::inline FLOWRUN_SIMD {

/// c[row][:] = sum over k of a[row][k] * b[k][:], where b and c are one or two vectors wide.
struct Product {
  const float* a;
  std::int64_t a_row_stride;
  std::int64_t a_depth_stride;
  const float* b;
  std::int64_t b_stride;
  float* c;
  std::int64_t c_stride;
  std::int64_t rows;
  std::int64_t depth;
  std::int64_t width;  ///< In floats, rounded up to whole vectors. Only two vectors are done.
  bool add;            ///< Adds to c.
  Lookahead* lookahead = nullptr;
};

/// Does `count` groups of `Rows` rows from `first` on, each group's sums in registers.
template <int Rows, int Vectors>
[[gnu::noinline]] void multiply_groups(const Product& product, std::int64_t first,
                                       std::int64_t count) {
  using simd::lanes;
  const std::int64_t row_stride = product.a_row_stride;
  const std::int64_t depth_stride = product.a_depth_stride;
  const std::int64_t b_stride = product.b_stride;
  std::int64_t offsets[Rows] = {};
#pragma GCC unroll 8
  for (int row = 1; row < Rows; ++row) {
    offsets[row] = row * row_stride;
    asm("" : "+r"(offsets[row]));  // Or clang works each out again for every k.
  }
  for (; count > 0; --count, first += Rows) {
    if (product.lookahead) product.lookahead->advance(product.depth * Rows * Vectors);
    simd::Vec sums[Rows][Vectors] = {};
    const float* a = product.a + (first * row_stride);
    const float* b = product.b;
    std::int64_t remaining = product.depth;
    do {
#pragma GCC unroll 8
      for (int row = 0; row < Rows; ++row) {
        const simd::Vec factor = simd::broadcast(a[offsets[row]]);
#pragma GCC unroll 2
        for (int v = 0; v < Vectors; ++v) sums[row][v] += factor * simd::load(b + (v * lanes));
      }
      a += depth_stride;
      b += b_stride;
    } while (--remaining > 0);

    const std::int64_t c_stride = product.c_stride;
    const bool add = product.add;
    float* c = product.c + (first * c_stride);
#pragma GCC unroll 8
    for (int row = 0; row < Rows; ++row, c += c_stride) {
#pragma GCC unroll 2
      for (int v = 0; v < Vectors; ++v) {
        float* to = c + (v * lanes);
        simd::store(to, add ? sums[row][v] + simd::load(to) : sums[row][v]);
      }
    }
  }
}

template <int MostRows, int Vectors>
void multiply_groups_of(std::int64_t rows, const Product& product, std::int64_t first,
                        std::int64_t count) {
  if (rows == MostRows) {
    multiply_groups<MostRows, Vectors>(product, first, count);
  } else if constexpr (MostRows > 1) {
    multiply_groups_of<MostRows - 1, Vectors>(rows, product, first, count);
  }
}

/// Groups of nearly equal size, because a small last one would wait on its few sums.
template <int MostRows, int Vectors>
void multiply_evenly(const Product& product) {
  const std::int64_t groups = (product.rows + MostRows - 1) / MostRows;
  const std::int64_t rows = product.rows / groups;
  const std::int64_t larger = product.rows % groups;
  if (larger > 0) multiply_groups_of<MostRows, Vectors>(rows + 1, product, 0, larger);
  multiply_groups_of<MostRows, Vectors>(rows, product, larger * (rows + 1), groups - larger);
}

inline void multiply(const Product& product) {
  if (product.width <= simd::lanes) {
    multiply_evenly<8, 1>(product);
  } else {
    multiply_evenly<simd::target == InstructionSet::avx512 ? 8 : 6, 2>(product);
  }
}

}  // namespace flowrun::kernels::conv::inline FLOWRUN_SIMD
