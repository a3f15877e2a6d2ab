#pragma once

#include "runtime/layer.h"

namespace flowrun {

/// x + sin^2(alpha x) / alpha (Ziyin et al., 2020), with a learned alpha for each channel of
/// [batch, channels, frames].
class Snake : public Layer {
 public:
  static LayerSpec spec();
  Snake(const Options& options, const Scope& scope) : Snake(scope, options.integer("in")) {}
  Snake(const Scope& scope, std::int64_t channels);

  [[nodiscard]] OnnxValue to_onnx(const OnnxValue& input) const override;

 protected:
  [[nodiscard]] Value forward(const Value& input, const LayerCall& call) const override;

 private:
  Tensor alpha_;
};

/// `alpha` is [1, channels, 1].
Tensor snake(const Tensor& input, const Tensor& alpha);

}  // namespace flowrun
