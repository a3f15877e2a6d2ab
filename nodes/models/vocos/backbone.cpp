#include "nodes/models/vocos/backbone.h"

#include <ATen/ATen.h>

#include "nodes/layers/convnext.h"
#include "nodes/layers/layer_norm.h"

namespace flowrun::vocos {
namespace {

class ChannelNorm : public Layer {
 public:
  ChannelNorm(const Scope& scope, std::int64_t width) : norm_(scope, width, 1e-6) {
    declare(Timing());
  }

  [[nodiscard]] OnnxValue to_onnx(const OnnxValue& input) const override {
    return norm_.to_onnx(input.permute({0, 2, 1})).permute({0, 2, 1});
  }

 protected:
  [[nodiscard]] Value forward(const Value& input, const LayerCall& /*call*/) const override {
    return input.with(norm_(input.tensor().transpose(1, 2)).transpose(1, 2));
  }

 private:
  LayerNorm norm_;
};

}  // namespace

Sequential backbone(const Scope& scope, const BackboneSettings& settings) {
  const auto [in, width, inner_width, blocks] = settings;
  Sequential network;
  network.add(Conv1d(scope / "embed", {.in = in,
                                       .out = width,
                                       .kernel = 7,
                                       .padding = same_padding(7),
                                       .weights = small_weights(scope / "embed", {width, in, 7})}));
  network.add(ChannelNorm(scope / "norm", width));
  for (std::int64_t block = 0; block < blocks; ++block) {
    network.add(ConvNext(
        scope / "convnext" / block,
        {.width = width, .inner_width = inner_width, .scale = 1 / static_cast<double>(blocks)}));
  }
  network.add(ChannelNorm(scope / "final_layer_norm", width));
  return network;
}

}  // namespace flowrun::vocos
