#pragma once

#include "nodes/layers/attention.h"
#include "nodes/layers/feed_forward.h"
#include "nodes/layers/window_attention.h"

namespace flowrun {

/// One causal transformer block on [batch, channels, frames]: WindowAttention and a FeedForward,
/// each with a norm before it and a learned scale after it. It has the tensor names of Mimi.
class RotaryTransformer : public Layer {
 public:
  struct Settings {
    WindowAttention attention;
    std::int64_t inner_width = 0;
    double scale = 0.01;  ///< Of the branches, at the start.
    double eps = 1e-5;
  };

  static LayerSpec spec();
  RotaryTransformer(const Options& options, const Scope& scope);
  RotaryTransformer(const Scope& scope, const Settings& settings);

  /// For any type with the option `heads`.
  static void check_heads(const Options& options, std::int64_t width,
                          const ReportError& report_error);

  [[nodiscard]] OnnxValue to_onnx(const OnnxValue& input) const override;

 protected:
  [[nodiscard]] Value forward(const Value& input, const LayerCall& call) const override;
  [[nodiscard]] Tensor forward_piece(const Tensor& piece, const LayerCall& call) const override;

 private:
  [[nodiscard]] Tensor transform(const Tensor& input, const LayerCall& call) const;

  WindowAttention attention_;
  LayerNorm norm_;
  SelfAttention projections_;
  Tensor scale_;
  FeedForward feed_forward_;
};

}  // namespace flowrun
