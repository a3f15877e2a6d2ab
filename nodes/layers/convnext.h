#pragma once

#include "nodes/layers/conv.h"
#include "nodes/layers/feed_forward.h"

namespace flowrun {

/// A ConvNeXt block (Liu et al., 2022) on [batch, channels, frames], with the tensor names of
/// Vocos.
class ConvNext : public Layer {
 public:
  struct Settings {
    std::int64_t width = 0;
    std::int64_t inner_width = 0;
    std::int64_t kernel = 7;
    double scale = 1;  ///< Of the branch, at the start.
  };

  static LayerSpec spec();
  ConvNext(const Options& options, const Scope& scope);
  ConvNext(const Scope& scope, const Settings& settings);

  [[nodiscard]] OnnxValue to_onnx(const OnnxValue& input) const override;

 protected:
  [[nodiscard]] Value forward(const Value& input, const LayerCall& call) const override;

 private:
  Conv1d depthwise_;
  FeedForward feed_forward_;
};

/// The start that such networks give their layers: small normal weights, and a zero bias.
ConvWeightSettings small_weights(const Scope& scope, at::IntArrayRef shape);

}  // namespace flowrun
