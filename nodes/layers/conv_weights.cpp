#include "nodes/layers/conv_weights.h"

#include <ATen/ATen.h>

#include <cmath>

namespace flowrun {

ConvWeights::ConvWeights(const Scope& scope, at::IntArrayRef shape, std::int64_t out_channels,
                         const ConvWeightSettings& settings) {
  const double bound = 1 / std::sqrt(c10::multiply_integers(shape.slice(1)));
  const Tensor drawn = scope.random("weight").uniform(shape, -bound, bound);
  const Tensor drawn_length = at::norm_except_dim(drawn, 2, 0);
  const Tensor length =
      settings.initial_gain ? at::full_like(drawn_length, *settings.initial_gain) : drawn_length;
  if (settings.weight_norm) {
    gain_ = scope.parameter("weight_g", length);
    direction_ = scope.parameter("weight_v", drawn);
  } else {
    direction_ = scope.parameter("weight", drawn * (length / drawn_length));
  }
  if (!settings.bias) return;
  bias_ = scope.parameter(
      "bias", settings.initial_gain ? at::zeros({out_channels})
                                    : scope.random("bias").uniform({out_channels}, -bound, bound));
}

Tensor ConvWeights::weight() const {
  return gain_.defined() ? at::_weight_norm(direction_, gain_, 0) : direction_;
}

}  // namespace flowrun
