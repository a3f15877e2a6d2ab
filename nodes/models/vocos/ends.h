#pragma once

#include "nodes/layers/layer_norm.h"
#include "nodes/layers/linear.h"
#include "nodes/spectral/mel.h"

// The layers between Vocos's network and audio.
namespace flowrun::vocos {

/// Mono audio to the natural logarithm of its mel magnitudes, [batch, mels, frames].
class LogMel : public Layer {
 public:
  LogMel(const StftSettings& stft, const MelSettings& filters);

  [[nodiscard]] OnnxValue to_onnx(const OnnxValue& input) const override;

 protected:
  [[nodiscard]] Value forward(const Value& input, const LayerCall& call) const override;

 private:
  StftSettings stft_;
  MelSettings filters_;
};

/// Predicts each frame's magnitudes and phases, and gives a hop of audio for it by an inverse STFT.
class FourierHead : public Layer {
 public:
  FourierHead(const Scope& scope, std::int64_t width, const StftSettings& stft);

  [[nodiscard]] OnnxValue to_onnx(const OnnxValue& input) const override;

 protected:
  [[nodiscard]] Value forward(const Value& input, const LayerCall& call) const override;

 private:
  StftSettings stft_;
  Linear linear_;
};

}  // namespace flowrun::vocos
