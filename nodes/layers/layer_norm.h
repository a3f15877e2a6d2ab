#pragma once

#include <cstdint>

#include "runtime/layer.h"

namespace flowrun {

/// Normalizes over the last axis, in float32, then scales and shifts each channel.
class LayerNorm : public Layer {
 public:
  static LayerSpec spec();
  LayerNorm(const Options& options, const Scope& scope) : LayerNorm(scope, options.integer("in")) {}
  LayerNorm(const Scope& scope, std::int64_t channels, double eps = 1e-5);

  /// Normalizes each channel of [batch, frames, channels] over its frames instead, or over those
  /// where `valid`, [batch, frames, 1], is true.
  [[nodiscard]] Tensor over_time(const Tensor& signal, const Tensor& valid = {}) const;

  [[nodiscard]] OnnxValue to_onnx(const OnnxValue& input) const override;

 protected:
  [[nodiscard]] Value forward(const Value& input, const LayerCall& call) const override;

 private:
  Tensor weight_;
  Tensor bias_;
  double eps_;
};

/// Divides by the root of the mean square over the last axis, then scales each channel.
class RmsNorm : public Layer {
 public:
  static LayerSpec spec();
  RmsNorm(const Options& options, const Scope& scope)
      : RmsNorm(scope, options.integer("in"), options.number("eps")) {}
  RmsNorm(const Scope& scope, std::int64_t channels, double eps);

 protected:
  [[nodiscard]] Value forward(const Value& input, const LayerCall& call) const override;

 private:
  Tensor weight_;
  double eps_;
};

}  // namespace flowrun
