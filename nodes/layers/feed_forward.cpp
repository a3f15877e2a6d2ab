#include "nodes/layers/feed_forward.h"

#include <ATen/ATen.h>

#include <numbers>

namespace flowrun {

Tensor FeedForward::operator()(const Tensor& frames) const {
  return narrow.row_by_row(at::gelu(widen.row_by_row(norm(frames)))) * scale;
}

OnnxValue FeedForward::to_onnx(const OnnxValue& frames) const {
  const OnnxValue wide = widen.to_onnx(norm.to_onnx(frames));
  const OnnxValue gate = wide.op("Div", {std::numbers::sqrt2}).op("Erf").op("Add", {1.0});
  return narrow.to_onnx(wide.op("Mul", {gate}).op("Mul", {0.5})).op("Mul", {scale});
}

}  // namespace flowrun
