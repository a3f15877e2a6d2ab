#include "nodes/layers/attention.h"

#include <ATen/ATen.h>

namespace flowrun {

Tensor attend(const Tensor& queries, const Tensor& keys, const Tensor& values,
              const AttentionSettings& settings) {
  const auto by_head = [&](const Tensor& tokens) {
    return tokens.unflatten(2, {settings.heads, -1}).transpose(1, 2);
  };
  const auto bias = settings.bias.defined() ? std::optional(settings.bias) : std::nullopt;
  return at::scaled_dot_product_attention(by_head(queries), by_head(keys), by_head(values), bias,
                                          /*dropout_p=*/0, settings.causal, settings.scale)
      .transpose(1, 2)
      .flatten(2);
}

}  // namespace flowrun
