#pragma once

#include "nodes/layers/layer_norm.h"
#include "nodes/layers/linear.h"

namespace flowrun {

/// The branch of a residual block that works on each frame of [batch, frames, width] alone: a norm,
/// a widening layer, the exact GELU, a narrowing layer and a learned scale for each channel.
struct FeedForward {
  Tensor operator()(const Tensor& frames) const;
  [[nodiscard]] OnnxValue to_onnx(const OnnxValue& frames) const;

  LayerNorm norm;
  Linear widen;
  Linear narrow;
  Tensor scale;
};

}  // namespace flowrun
