#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>

#include "nodes/kernels/matrix/panels.h"

namespace flowrun::kernels::matrix {

/// The right side of matrix products, laid out once for all of them. Each sum has one order,
/// whatever the thread count. Records no tape.
class PackedMatrix {
 public:
  static constexpr bool takes_columns(std::int64_t count) {
    return count % lanes_of(InstructionSet::avx512) == 0;
  }

  PackedMatrix(InstructionSet set, const at::Tensor& matrix);
  /// The transpose of a weight [out, in], which a WeightCache keeps.
  static PackedMatrix of_weight(InstructionSet set, const at::Tensor& weight);

  /// `left` times this matrix.
  [[nodiscard]] at::Tensor product(const at::Tensor& left) const;
  /// The same, into rows that are `stride` floats apart. With `add`, it adds to them.
  void multiply(const View& left, float* result, std::int64_t stride, bool add) const;

 private:
  PackedMatrix(InstructionSet set, std::int64_t columns, at::Tensor panels)
      : set_(set), columns_(columns), panels_(std::move(panels)) {}

  InstructionSet set_;
  std::int64_t columns_;
  at::Tensor panels_;
};

View view_of(const at::Tensor& matrix);

}  // namespace flowrun::kernels::matrix
