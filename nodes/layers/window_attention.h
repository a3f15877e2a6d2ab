#pragma once

#include "runtime/onnx.h"
#include "runtime/value.h"

namespace flowrun {

/// Causal attention over a sliding window, with rotary positions (Su et al., 2021) that pair each
/// head's channel j with j + half its width.
struct WindowAttention {
  /// [batch, frames, width] to [batch, heads, frames, a head's width].
  [[nodiscard]] Tensor by_head(const Tensor& frames) const;
  /// Turns such heads, whose first frame has that position.
  [[nodiscard]] Tensor rotated(const Tensor& by_head, std::int64_t position) const;
  /// From such heads to [batch, frames, width]. Keys and values may begin before the queries.
  Tensor operator()(const Tensor& queries, const Tensor& keys, const Tensor& values) const;

  /// All of that for whole signals [batch, frames, width], in memory that is linear in the frames.
  [[nodiscard]] OnnxValue to_onnx(const OnnxValue& queries, const OnnxValue& keys,
                                  const OnnxValue& values) const;

  std::int64_t width = 0;
  std::int64_t heads = 1;
  std::int64_t window = 1;  ///< The frames that a query sees, its own included.
  double base = 10'000;     ///< Of the rotations' wavelengths.
};

}  // namespace flowrun
