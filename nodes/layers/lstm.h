#pragma once

#include <cstdint>
#include <vector>

#include "runtime/model.h"

namespace flowrun {

/// A one-way LSTM whose input and state have one width. Its tensors have PyTorch's names.
class Lstm {
 public:
  Lstm(const Scope& scope, std::int64_t width, std::int64_t layers, bool zero_biases);

  /// [time, batch, width] to the same, from a zero state.
  Tensor operator()(const Tensor& sequence) const;
  /// The same without gradients, going on from `state` and leaving the new one there. It is
  /// [layers, 2, batch, width], or undefined at the start.
  Tensor resume(const Tensor& sequence, Tensor& state) const;

 private:
  std::vector<Tensor> weights_;
};

}  // namespace flowrun
