#include "nodes/kernels/matrix/product.h"

#include <ATen/ATen.h>

#include <algorithm>

#include "nodes/kernels/floats.h"
#include "runtime/parallel.h"
#include "runtime/weight_cache.h"

namespace flowrun::kernels::matrix {
namespace {

std::int64_t pieces_of(std::int64_t size, std::int64_t piece) { return (size + piece - 1) / piece; }

}  // namespace

View view_of(const at::Tensor& matrix) {
  return {.data = floats_of(matrix),
          .rows = matrix.size(0),
          .columns = matrix.size(1),
          .row_stride = matrix.stride(0),
          .column_stride = matrix.stride(1)};
}

PackedMatrix::PackedMatrix(InstructionSet set, const at::Tensor& matrix)
    : set_(set),
      columns_(matrix.size(1)),
      panels_(at::empty({pieces_of(columns_, panel_width(set)), matrix.size(0), panel_width(set)},
                        at::kFloat)) {
  TORCH_INTERNAL_ASSERT(takes_columns(columns_) && matrix.numel() > 0);
  constexpr std::int64_t grain = 1 << 15;
  const View whole = view_of(matrix);
  const std::int64_t width = panel_width(set);
  auto* const panels = panels_.data_ptr<float>();
  parallel_for(panels_.size(0), grain / (whole.rows * width),
               [&](std::int64_t begin, std::int64_t end) {
                 for (std::int64_t column = begin * width; column < end * width; column += width) {
                   View part = whole;
                   part.data += column * whole.column_stride;
                   part.columns = std::min(width, columns_ - column);
                   FLOWRUN_KERNEL(set, pack_panel)(part, panels + (column * whole.rows));
                 }
               });
}

PackedMatrix PackedMatrix::of_weight(InstructionSet set, const at::Tensor& weight) {
  return {set, weight.size(0),
          derived_from(weight, "panels", [&] { return PackedMatrix(set, weight.t()).panels_; })};
}

at::Tensor PackedMatrix::product(const at::Tensor& left) const {
  at::Tensor result = at::empty({left.size(0), columns_}, at::kFloat);
  multiply(view_of(left), result.data_ptr<float>(), columns_, /*add=*/false);
  return result;
}

void PackedMatrix::multiply(const View& left, float* result, std::int64_t stride, bool add) const {
  constexpr std::int64_t block_rows = 48;
  constexpr std::int64_t least_work = 1 << 19;
  const std::int64_t panel_count = panels_.size(0);
  const std::int64_t width = panel_width(set_);
  const auto* const panels = floats_of(panels_);
  const std::int64_t work = left.rows * left.columns * columns_;
  const std::int64_t workers = std::clamp<std::int64_t>(work / least_work, 1, worker_count());
  // Columns are shared out too, as far as the rows make too few tasks.
  const std::int64_t row_parts = pieces_of(left.rows, block_rows);
  const std::int64_t column_parts = row_parts >= 8 * workers ? 1 : std::min(workers, panel_count);
  const auto multiply_part = [&](std::int64_t task, int /*worker*/) {
    const std::int64_t part = task % column_parts;
    const std::int64_t row = task / column_parts * block_rows;
    const std::int64_t column = panel_count * part / column_parts * width;
    const std::int64_t end = std::min(panel_count * (part + 1) / column_parts * width, columns_);
    const View rows = left.some_rows(row, std::min(block_rows, left.rows - row));
    FLOWRUN_KERNEL(set_, multiply_block)({.left = rows,
                                          .panels = panels + (column * left.columns),
                                          .columns = end - column,
                                          .result = result + (row * stride) + column,
                                          .result_stride = stride,
                                          .add = add});
  };
  parallel_tasks(row_parts * column_parts, multiply_part);
}

}  // namespace flowrun::kernels::matrix
