#pragma once

#include <cstdint>
#include <optional>

#include "nodes/layers/linear.h"
#include "runtime/value.h"

namespace flowrun {

struct AttentionSettings {
  std::int64_t heads = 1;
  bool causal = false;  ///< Query j sees keys 0 to j.
  Tensor bias = {};     ///< Added to the scores [batch, heads, queries, keys], or a mask of them.
  std::optional<double> scale = {};  ///< Of the scores; without it, 1 / sqrt(a head's width).
};

/// All are [batch, tokens, width], in which each head has a slice of the width.
Tensor attend(const Tensor& queries, const Tensor& keys, const Tensor& values,
              const AttentionSettings& settings);

/// Self-attention with a projection each for the queries, the keys, the values and the result.
struct SelfAttention {
  Tensor operator()(const Tensor& tokens, const AttentionSettings& settings) const {
    return output(attend(query(tokens), key(tokens), value(tokens), settings));
  }

  Linear query;
  Linear key;
  Linear value;
  Linear output;
};

}  // namespace flowrun
