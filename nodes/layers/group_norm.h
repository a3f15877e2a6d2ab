#pragma once

#include <cstdint>

#include "runtime/layer.h"

namespace flowrun {

/// Normalizes each item of [batch, channels, ...] over each group of channels, then scales and
/// shifts each channel.
class GroupNorm : public Layer {
 public:
  static LayerSpec spec();
  GroupNorm(const Options& options, const Scope& scope)
      : GroupNorm(scope, options.integer("groups"), options.integer("in")) {}
  GroupNorm(const Scope& scope, std::int64_t groups, std::int64_t channels, double eps = 1e-5);

  /// Normalizes by the values before the padding alone.
  [[nodiscard]] Tensor padded(const Tensor& input, const Lengths& lengths) const;
  /// For [batch, channels, frames]: each frame by the n values up to it, with 1 / n added to their
  /// variance, which keeps the first frames' gradients in bounds.
  [[nodiscard]] Tensor causal(const Tensor& input) const;
  /// The plain norm plus `addend`, if that is defined. It may overwrite `signal`.
  [[nodiscard]] Tensor consume(const Tensor& signal, const Tensor& addend = {}) const;

  /// For [batch, channels, frames].
  [[nodiscard]] OnnxValue to_onnx(const OnnxValue& input) const override;

 protected:
  [[nodiscard]] Value forward(const Value& input, const LayerCall& call) const override;

 private:
  std::int64_t groups_;
  double eps_;
  Tensor weight_;
  Tensor bias_;
};

}  // namespace flowrun
