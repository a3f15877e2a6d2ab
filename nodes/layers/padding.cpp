#include "nodes/layers/padding.h"

#include <ATen/ATen.h>

#include <algorithm>

namespace flowrun {
namespace {

Tensor mirror_ends(const Tensor& input, std::int64_t left, std::int64_t right) {
  if (!at::globalContext().deterministicAlgorithms()) {
    return at::reflection_pad1d(input, {left, right});
  }
  // LibTorch has no deterministic CUDA backward for its own reflection.
  return at::cat({input.narrow(-1, 1, left).flip(-1), input,
                  input.narrow(-1, input.size(-1) - 1 - right, right).flip(-1)},
                 -1);
}

}  // namespace

Tensor pad_ends(const Tensor& input, const Padding& padding) {
  const auto [left, right, mode] = padding;
  if (left == 0 && right == 0) return input;
  if (mode == Padding::Mode::zeros) return at::constant_pad_nd(input, {left, right});

  const std::int64_t length = input.size(-1);
  const std::int64_t missing = std::max(left, right) + 1 - length;
  if (missing <= 0) return mirror_ends(input, left, right);
  return mirror_ends(at::constant_pad_nd(input, {0, missing}), left, right)
      .narrow(-1, 0, left + length + right);
}

}  // namespace flowrun
