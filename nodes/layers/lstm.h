#pragma once

#include <cstdint>
#include <vector>

#include "runtime/layer.h"

namespace flowrun {

/// A one-way LSTM whose input and state have one width. Its tensors have PyTorch's names.
class Lstm {
 public:
  Lstm(const Scope& scope, std::int64_t width, std::int64_t layers, bool zero_biases);

  /// [time, batch, width] to the same, from a zero state.
  Tensor operator()(const Tensor& sequence) const;
  /// The same without gradients, going on from `state` and leaving the new one there. It is
  /// [layers, 2, batch, width], or undefined at the start.
  Tensor resume(const Tensor& sequence, Tensor& state) const;
  [[nodiscard]] OnnxValue to_onnx(const OnnxValue& sequence) const;

 private:
  std::vector<Tensor> weights_;
};

/// That LSTM on [batch, channels, frames], so that it can follow a convolution.
class LstmLayer : public Layer {
 public:
  struct Settings {
    std::int64_t width = 0;
    std::int64_t layers = 1;
    bool zero_biases = false;
    bool skip = false;  ///< Adds its input to its output.
  };

  static LayerSpec spec();
  LstmLayer(const Options& options, const Scope& scope)
      : LstmLayer(scope, {.width = options.integer("in"), .layers = options.integer("layers")}) {}
  LstmLayer(const Scope& scope, const Settings& settings);

  [[nodiscard]] OnnxValue to_onnx(const OnnxValue& input) const override;

 protected:
  [[nodiscard]] Value forward(const Value& input, const LayerCall& call) const override;
  [[nodiscard]] Tensor forward_piece(const Tensor& piece, const LayerCall& call) const override;

 private:
  [[nodiscard]] Tensor output_from(const Tensor& input, const Tensor& sequence) const;

  Settings settings_;
  Lstm lstm_;
};

}  // namespace flowrun
