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

  /// `left` times this matrix.
  [[nodiscard]] at::Tensor product(const at::Tensor& left) const;
  /// The same, into rows that are `stride` floats apart. With `add`, it adds to them.
  void multiply(const View& left, float* result, std::int64_t stride, bool add) const;

 private:
  InstructionSet set_;
  std::int64_t columns_;
  at::Tensor panels_;
};

View view_of(const at::Tensor& matrix);

}  // namespace flowrun::kernels::matrix
