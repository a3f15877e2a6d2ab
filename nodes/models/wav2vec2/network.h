#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "core/options.h"
#include "nodes/layers/layer_norm.h"
#include "nodes/layers/linear.h"

// The layers of wav2vec 2.0 and HuBERT, without dropout and masking, under transformers' names.
namespace flowrun::wav2vec2 {

/// Takes [batch, frames, channels], and names the axis that it normalizes.
class Norm : public LayerNorm {
 public:
  using LayerNorm::LayerNorm;

  [[nodiscard]] Tensor over_channels(const Tensor& signal) const { return (*this)(signal); }
};

/// Strided convolutions from samples to frames.
class FrontEnd {
 public:
  FrontEnd(const Scope& scope, const Options& options);

  /// [batch, 1, samples] to [batch, frames, width].
  Tensor operator()(const Tensor& audio) const;

 private:
  struct Layer {
    ConvWeights weights;
    std::int64_t stride;
    std::optional<Norm> norm = {};
  };

  bool normalizes_over_time_;
  std::vector<Layer> layers_;
  std::optional<Norm> projection_norm_;
  Linear projection_;
};

class Transformer {
 public:
  Transformer(const Scope& scope, const Options& options);

  /// [batch, frames, width] after so many layers; without a number, the whole network's result.
  Tensor operator()(const Tensor& frames, std::optional<std::int64_t> depth) const;

 private:
  struct Layer {
    Linear query, key, value, mix, widen, narrow;
    Norm attention_norm, feed_norm;
  };

  [[nodiscard]] Tensor positions(const Tensor& frames) const;
  [[nodiscard]] Tensor attended(const Layer& layer, const Tensor& frames) const;
  [[nodiscard]] Tensor through(const Layer& layer, const Tensor& frames) const;

  std::int64_t heads_;
  std::int64_t position_groups_;
  bool norm_first_;
  Norm norm_;
  Tensor position_gain_;
  Tensor position_direction_;
  Tensor position_bias_;
  std::vector<Layer> layers_;
};

}  // namespace flowrun::wav2vec2
