#pragma once

#include <cstdint>

#include "nodes/kernels/instruction_set.h"

// Matrix products whose right side is cut into panels: runs of columns, two vectors wide, each of
// which lies row after row in memory.
namespace flowrun::kernels::matrix {

constexpr std::int64_t panel_width(InstructionSet set) { return std::int64_t{2} * lanes_of(set); }

struct View {
  const float* data;
  std::int64_t rows;
  std::int64_t columns;
  std::int64_t row_stride;
  std::int64_t column_stride;

  [[nodiscard]] View some_rows(std::int64_t first, std::int64_t count) const {
    return {data + (first * row_stride), count, columns, row_stride, column_stride};
  }
};

/// Copies a matrix that is no wider than a panel into one.
template <InstructionSet>
void pack_panel(const View& from, float* panel);

/// Rows of a left side, times panels that follow each other.
struct Block {
  View left;
  const float* panels;
  std::int64_t columns;  ///< Whole vectors.
  float* result;
  std::int64_t result_stride;
  bool add;  ///< Adds to the result.
};

template <InstructionSet>
void multiply_block(const Block& block);

}  // namespace flowrun::kernels::matrix
