#pragma once

#include "nodes/layers/conv_weights.h"
#include "nodes/layers/convolution.h"
#include "runtime/layer.h"

namespace flowrun {

/// The padding that keeps a signal's length, or divides it by the stride. It is all on the left if
/// `causal`.
Padding same_padding(std::int64_t kernel, std::int64_t dilation = 1, bool causal = false);

/// What a convolution does to its input first.
struct PreActivation {
  bool elu = false;
  std::optional<double> leaky_slope = {};
};

struct Conv1dSettings {
  PreActivation before = {};
  std::int64_t in = 0;
  std::int64_t out = 0;
  std::int64_t kernel = 1;
  std::int64_t stride = 1;
  std::int64_t dilation = 1;
  std::int64_t groups = 1;
  Padding padding = {};
  bool whole_frames = false;  ///< Pads further on the right, up to a multiple of the stride.
  ConvWeightSettings weights = {};
  bool winograd = false;  ///< As in ConvFusion.
};

/// On [batch, channels, frames].
class Conv1d : public Layer {
 public:
  static LayerSpec spec();
  Conv1d(const Options& options, const Scope& scope);
  Conv1d(const Scope& scope, const Conv1dSettings& settings);

  /// The output plus `addend`, which costs less inside the convolution than after it.
  [[nodiscard]] Tensor plus(const Tensor& input, const Tensor& addend,
                            const LayerCall& call = {}) const;
  /// The same with `same_padding`, for a network that is causal in some calls only.
  [[nodiscard]] Tensor same(const Tensor& input, bool causal, const Tensor& addend = {}) const;
  /// On [batch, frames, channels].
  [[nodiscard]] Tensor over_frames(const Tensor& frames) const;

  [[nodiscard]] OnnxValue to_onnx(const OnnxValue& input) const override;

  [[nodiscard]] const ConvWeights& weights() const { return weights_; }

 protected:
  [[nodiscard]] Value forward(const Value& input, const LayerCall& call) const override;

 private:
  [[nodiscard]] Tensor convolve(const Tensor& input, Padding padding, const Tensor& addend,
                                const LayerCall& call) const;

  Conv1dSettings settings_;
  ConvWeights weights_;
};

struct ConvTranspose1dSettings {
  PreActivation before = {};
  std::int64_t in = 0;
  std::int64_t out = 0;
  std::int64_t kernel = 1;
  std::int64_t stride = 1;
  std::int64_t groups = 1;
  Cut cut = {};
  ConvWeightSettings weights = {};
  bool winograd = false;
};

class ConvTranspose1d : public Layer {
 public:
  static LayerSpec spec();
  ConvTranspose1d(const Options& options, const Scope& scope);
  ConvTranspose1d(const Scope& scope, const ConvTranspose1dSettings& settings);

  /// With another cut than its own.
  [[nodiscard]] Tensor cut_to(const Tensor& input, Cut cut, const LayerCall& call = {}) const;

  [[nodiscard]] OnnxValue to_onnx(const OnnxValue& input) const override;
  [[nodiscard]] OnnxValue cut_to(const OnnxValue& input, Cut cut) const;

 protected:
  [[nodiscard]] Value forward(const Value& input, const LayerCall& call) const override;

 private:
  ConvTranspose1dSettings settings_;
  ConvWeights weights_;
};

struct Conv2dSettings {
  std::int64_t in = 0;
  std::int64_t out = 0;
  std::array<std::int64_t, 2> kernel = {1, 1};
  Conv2dGeometry geometry = {};
  std::optional<double> leaky_slope = {};  ///< Adds a leaky ReLU after it.
  bool stores_transposed = false;          ///< The stored kernel is [width, height].
  ConvWeightSettings weights = {};
};

/// On [batch, channels, height, width].
class Conv2d : public Layer {
 public:
  static LayerSpec spec();
  Conv2d(const Options& options, const Scope& scope);
  Conv2d(const Scope& scope, const Conv2dSettings& settings);

  [[nodiscard]] const ConvWeights& weights() const { return weights_; }

 protected:
  [[nodiscard]] Value forward(const Value& input, const LayerCall& call) const override;

 private:
  Conv2dSettings settings_;
  ConvWeights weights_;
};

}  // namespace flowrun
