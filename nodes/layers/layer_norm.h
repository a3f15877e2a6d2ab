#pragma once

#include <cstdint>

#include "runtime/model.h"

namespace flowrun {

/// Normalizes over the last axis, in float32, then scales and shifts each channel.
class LayerNorm {
 public:
  LayerNorm(const Scope& scope, std::int64_t channels, double eps = 1e-5);

  Tensor operator()(const Tensor& input) const;
  /// Normalizes each channel of [batch, frames, channels] over its frames instead.
  [[nodiscard]] Tensor over_time(const Tensor& signal) const;

 private:
  Tensor weight_;
  Tensor bias_;
  double eps_;
};

}  // namespace flowrun
