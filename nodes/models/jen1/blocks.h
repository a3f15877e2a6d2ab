#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "nodes/layers/conv.h"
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

/// Multiplies the length by its factor.
class Upsample {
 public:
  Upsample(const Scope& scope, std::int64_t in, std::int64_t out, std::int64_t factor);

  Tensor operator()(const Tensor& signal, bool causal) const;

 private:
  std::int64_t factor_;
  std::optional<Conv1d> plain_;
  std::optional<ConvTranspose1d> transposed_;
};

class ResBlock {
 public:
  ResBlock(const Scope& scope, std::int64_t in, std::int64_t out, std::int64_t groups,
           std::int64_t time_width);

  Tensor operator()(const Tensor& signal, const Guide& guide) const;

 private:
  [[nodiscard]] Tensor forward(const Tensor& signal, const Tensor& time, bool causal) const;

  GroupNorm norm1_;
  Conv1d conv1_;
  GroupNorm norm2_;
  Conv1d conv2_;
  Linear to_scale_shift_;
  std::optional<Conv1d> shortcut_;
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
  struct Block {
    Attention self, cross;
    Linear widen, narrow;
  };

  [[nodiscard]] Tensor forward(const Tensor& signal, const Guide& guide) const;
  [[nodiscard]] Tensor attended(const Attention& attention, const Tensor& frames,
                                const Tensor& source, const Tensor& mask, bool causal) const;

  std::int64_t heads_;
  GroupNorm norm_;
  Conv1d conv_;  ///< Serves at both ends.
  std::vector<Block> blocks_;
};

}  // namespace flowrun::jen1
