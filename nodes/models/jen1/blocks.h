#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "nodes/layers/group_norm.h"
#include "nodes/layers/layer_norm.h"
#include "nodes/layers/linear.h"

// The parts of JEN-1's U-Net. Signals are [batch, channels, frames].
namespace flowrun::jen1 {

/// What all blocks of one pass are told.
struct Guide {
  Tensor time;        ///< [batch, 4 * width], after the SiLU that each block would apply.
  Tensor tokens;      ///< [batch, tokens, text width]
  Tensor token_mask;  ///< [batch, tokens, 1]
  bool causal = false;
};

class Conv {
 public:
  Conv(const Scope& scope, std::int64_t in, std::int64_t out, std::int64_t kernel,
       std::int64_t stride = 1);

  /// Keeps the length, or divides it by the stride, rounding up.
  Tensor operator()(const Tensor& signal, bool causal, const Tensor& addend = {}) const;

 private:
  ConvWeights weights_;
  std::int64_t kernel_;
  std::int64_t stride_;
};

/// Multiplies the length by its factor.
class Upsample {
 public:
  Upsample(const Scope& scope, std::int64_t in, std::int64_t out, std::int64_t factor);

  Tensor operator()(const Tensor& signal, bool causal) const;

 private:
  std::int64_t factor_;
  std::optional<Conv> plain_;
  std::optional<ConvWeights> transposed_;
};

class ResBlock {
 public:
  ResBlock(const Scope& scope, std::int64_t in, std::int64_t out, std::int64_t groups,
           std::int64_t time_width);

  Tensor operator()(const Tensor& signal, const Guide& guide) const;

 private:
  GroupNorm norm1_;
  Conv conv1_;
  GroupNorm norm2_;
  Conv conv2_;
  Linear to_scale_shift_;
  std::optional<Conv> shortcut_;
};

struct TransformerSettings {
  static constexpr std::int64_t groups = 32;

  std::int64_t heads = 1;
  std::int64_t feed_forward = 1;
  std::int64_t text_width = 1;
};

class Transformer {
 public:
  Transformer(const Scope& scope, std::int64_t width, std::int64_t depth,
              const TransformerSettings& settings);

  Tensor operator()(const Tensor& signal, const Guide& guide) const;

 private:
  struct Attention {
    Attention(const Scope& scope, std::int64_t width, std::int64_t source_width);

    LayerNorm norm, source_norm;
    Linear to_query, to_key_value, to_out;
  };
  struct Layer {
    Attention self, cross;
    Linear widen, narrow;
  };

  [[nodiscard]] Tensor attended(const Attention& attention, const Tensor& frames,
                                const Tensor& source, const Tensor& mask, bool causal) const;

  std::int64_t heads_;
  GroupNorm norm_;
  Conv conv_;  ///< Serves at both ends.
  std::vector<Layer> layers_;
};

}  // namespace flowrun::jen1
