#include "nodes/layers/padding.h"

#include <ATen/ATen.h>

#include <algorithm>

namespace flowrun {
namespace {

Tensor join_mirrored(const Tensor& input, std::int64_t axis, std::int64_t left,
                     std::int64_t right) {
  std::vector<Tensor> parts{input};
  if (left > 0) parts.insert(parts.begin(), input.narrow(axis, 1, left).flip(axis));
  if (right > 0)
    parts.push_back(input.narrow(axis, input.size(axis) - 1 - right, right).flip(axis));
  return at::cat(parts, axis);
}

Tensor mirror_ends(const Tensor& input, std::int64_t left, std::int64_t right) {
  // LibTorch has no deterministic CUDA backward for its own reflection.
  return at::globalContext().deterministicAlgorithms() ? join_mirrored(input, -1, left, right)
                                                       : at::reflection_pad1d(input, {left, right});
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

Tensor pad_channels_last(const Tensor& input, const Padding& padding) {
  const auto [left, right, mode] = padding;
  if (mode == Padding::Mode::zeros && left > 0 && right == 0) {
    // Joining takes fewer launches than padding, and none in the backward pass.
    return at::cat({input.new_zeros({input.size(0), left, input.size(1)}), input.transpose(1, 2)},
                   1)
        .contiguous()
        .transpose(1, 2);
  }
  // LibTorch's reflection would put the channels first.
  const bool mirrors =
      mode == Padding::Mode::reflect && left + right > 0 && std::max(left, right) < input.size(-1);
  const Tensor frames = mirrors ? join_mirrored(input.transpose(1, 2), 1, left, right)
                                : pad_ends(input, padding).transpose(1, 2);
  return frames.contiguous().transpose(1, 2);
}

}  // namespace flowrun
