#include "nodes/layers/padding.h"

#include <ATen/ATen.h>

#include <algorithm>

#include "core/diagnostic.h"
#include "runtime/transfer.h"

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

OnnxValue pad_whole(const OnnxValue& input, const Padding& padding, std::int64_t period) {
  const Tensor left = onnx_integers({padding.left});
  const OnnxValue right =
      input.missing_to_multiple(2, period).op("Add", {onnx_integers({padding.right})});
  if (padding.mode != Padding::Mode::reflect)
    return input.pad(2, left, right, padding.mode == Padding::Mode::edge ? "edge" : "constant");
  const Tensor zero = onnx_integers({0});
  const OnnxValue length = input.size(2);
  const OnnxValue missing =
      right.op("Max", {left}).op("Add", {onnx_integers({1})}).op("Sub", {length}).op("Max", {zero});
  return input.pad(2, zero, missing)
      .pad(2, left, right, "reflect")
      .op("Slice", {zero, length.op("Add", {left}).op("Add", {right}), onnx_integers({2})});
}

}  // namespace

Tensor pad_ends(const Tensor& input, const Padding& padding) {
  const auto [left, right, mode] = padding;
  if (left == 0 && right == 0) return input;
  if (mode == Padding::Mode::zeros) return at::constant_pad_nd(input, {left, right});
  if (mode == Padding::Mode::edge) {
    const auto repeated = [&](std::int64_t place, std::int64_t count) {
      std::vector<std::int64_t> shape = input.sizes().vec();
      shape.back() = count;
      return input.narrow(-1, place, 1).expand(shape);
    };
    return at::cat({repeated(0, left), input, repeated(-1, right)}, -1);
  }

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

Tensor pad_each_item(const Tensor& input, const Lengths& lengths, const Padding& padding,
                     std::int64_t period) {
  const std::int64_t items = input.size(0);
  const auto right_of = [&](const Tensor& ends) {
    return padding.right + (-ends).remainder(period);
  };
  Tensor ends = at::tensor(lengths.per_item(items), at::kLong).unsqueeze(1);
  const std::int64_t right = right_of(at::scalar_tensor(input.size(2), at::kLong)).item().toLong();
  Tensor places = at::arange(-padding.left, input.size(2) + right);
  if (padding.mode == Padding::Mode::reflect) {
    ends = at::maximum(ends, right_of(ends).clamp_min(padding.left) + 1);
    places = ends - 1 - (ends - 1 - places.abs()).abs();
  }
  const std::int64_t size = std::max(input.size(2), ends.max().item().toLong());
  places = at::minimum(places.clamp_min(0), ends - 1) + at::arange(items).unsqueeze(1) * size;
  return pad_ends(input, {.right = size - input.size(2)})
      .transpose(1, 2)
      .flatten(0, 1)
      .index_select(0, to_device(places.flatten(), input.device()))
      .unflatten(0, {items, -1})
      .transpose(1, 2);
}

OnnxValue pad_ends(const OnnxValue& input, std::int64_t channels, const Padding& padding,
                   std::int64_t period) {
  OnnxGraph& graph = input.graph();
  if (padding.left + padding.right == 0 && period == 1) return input;
  if (!graph.keeps_state()) return pad_whole(input, padding, period);
  if (padding.right > 0) throw InputError("only a causal model can keep a state");
  if (padding.left == 0) return input;
  OnnxValue before = graph.take_state({channels, padding.left});
  std::optional<OnnxValue> started;
  if (padding.mode != Padding::Mode::zeros) {
    started = graph.take_state({1, 1});
    const OnnxValue start =
        pad_whole(input.slice(2, 0, padding.left + 1), padding, 1).slice(2, 0, padding.left);
    before = started->op("Greater", {0.0}).op("Where", {before, start});
  }
  OnnxValue padded = before.op("Concat", {input}, {{"axis", 2}});
  graph.keep_state(padded.slice(2, -padding.left));
  if (started) graph.keep_state(started->op("Max", {1.0}));
  return padded;
}

}  // namespace flowrun
