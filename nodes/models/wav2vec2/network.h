#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "core/options.h"
#include "nodes/layers/attention.h"
#include "nodes/layers/conv.h"
#include "nodes/layers/layer_norm.h"
#include "nodes/layers/linear.h"

// The layers of wav2vec 2.0 and HuBERT, without dropout and masking, under transformers' names.
namespace flowrun::wav2vec2 {

/// [batch, size, 1]: true for the first `counts` of each item.
Tensor first_places(const Tensor& counts, std::int64_t size);

/// Strided convolutions from samples to frames.
class FrontEnd {
 public:
  FrontEnd(const Scope& scope, const Options& options);

  /// [batch, 1, samples] to [batch, frames, width]. `samples` has each item's, if they differ.
  Tensor operator()(const Tensor& audio, const Tensor& samples = {}) const;
  /// That of the convolutions alone.
  [[nodiscard]] Timing timing() const;

 private:
  struct Stage {
    Conv1d conv;
    std::optional<LayerNorm> norm = {};
  };

  bool normalizes_over_time_;
  std::vector<Stage> stages_;
  std::optional<LayerNorm> projection_norm_;
  Linear projection_;
};

class Transformer {
 public:
  Transformer(const Scope& scope, const Options& options);

  /// [batch, frames, width] after so many layers; without a number, the whole network's result.
  /// `valid` is [batch, frames, 1], and false for padding, if there is any.
  Tensor operator()(const Tensor& frames, std::optional<std::int64_t> depth,
                    const Tensor& valid = {}) const;

 private:
  struct Block {
    SelfAttention attention;
    Linear widen, narrow;
    LayerNorm attention_norm, feed_norm;
  };

  [[nodiscard]] Tensor through(const Block& block, const Tensor& frames, const Tensor& mask) const;

  std::int64_t heads_;
  bool norm_first_;
  LayerNorm norm_;
  Conv1d positions_;
  std::vector<Block> blocks_;
};

}  // namespace flowrun::wav2vec2
