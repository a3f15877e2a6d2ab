#include "nodes/kernels/matrix/panels.h"

#include "nodes/kernels/conv/multiply.h"
#include "nodes/kernels/simd.h"

namespace flowrun::kernels::matrix {
namespace {

constexpr std::int64_t width = panel_width(simd::target);

std::int64_t at_most(std::int64_t value, std::int64_t limit) {
  return value < limit ? value : limit;
}

}  // namespace

template <>
void pack_panel<simd::target>(const View& from, float* panel) {
  const View view = from;
  if (view.column_stride == 1) {
    for (std::int64_t row = 0; row < view.rows; ++row) {
      simd::for_each_vector(view.columns, [=](std::int64_t column, std::int64_t count) {
        simd::store(panel + (row * width) + column,
                    simd::load(view.data + (row * view.row_stride) + column, count));
      });
    }
    return;
  }
  // So many rows at a time that what is written stays in the cache while columns are read.
  constexpr std::int64_t few = 128;
  for (std::int64_t first = 0; first < view.rows; first += few) {
    const std::int64_t end = at_most(first + few, view.rows);
    for (std::int64_t column = 0; column < view.columns; ++column) {
      const float* const source = view.data + (column * view.column_stride);
#pragma GCC unroll 4
      for (std::int64_t row = first; row < end; ++row)
        panel[(row * width) + column] = source[row * view.row_stride];
    }
  }
}

template <>
void multiply_block<simd::target>(const Block& block) {
  constexpr std::int64_t most_depth = 512;
  const View& left = block.left;
  for (std::int64_t first = 0; first < left.columns; first += most_depth) {
    for (std::int64_t column = 0; column < block.columns; column += width) {
      conv::multiply({.a = left.data + (first * left.column_stride),
                      .a_row_stride = left.row_stride,
                      .a_depth_stride = left.column_stride,
                      .b = block.panels + (column * left.columns) + (first * width),
                      .b_stride = width,
                      .c = block.result + column,
                      .c_stride = block.result_stride,
                      .rows = left.rows,
                      .depth = at_most(left.columns - first, most_depth),
                      .width = at_most(block.columns - column, width),
                      .add = block.add || first > 0});
    }
  }
}

}  // namespace flowrun::kernels::matrix
