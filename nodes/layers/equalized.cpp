#include "nodes/layers/equalized.h"

#include <ATen/ATen.h>

#include <cmath>

namespace flowrun {

EqualizedWeights::EqualizedWeights(const Scope& scope, at::IntArrayRef shape,
                                   const Settings& settings) {
  const std::int64_t inputs = c10::multiply_integers(shape.slice(1));
  if (settings.equalized) {
    weight_gain_ = settings.lr_scale / std::sqrt(settings.fan_in > 0 ? settings.fan_in : inputs);
    bias_gain_ = settings.lr_scale;
  }
  Tensor initial = settings.initial_weight;
  if (!initial.defined()) {
    Random random = scope.random("weight");
    const double bound = 1 / std::sqrt(inputs);
    initial = settings.equalized ? random.normal(shape) / settings.lr_scale
                                 : random.uniform(shape, -bound, bound);
  }
  weight_ = scope.parameter("weight", initial);
  if (!settings.bias) return;
  bias_ = scope.parameter(
      "bias", settings.initial_bias.defined() ? settings.initial_bias : at::zeros({shape[0]}));
}

Tensor EqualizedWeights::weight() const {
  return weight_gain_ == 1 ? weight_ : weight_ * weight_gain_;
}

Tensor EqualizedWeights::bias() const {
  return bias_gain_ == 1 || !bias_.defined() ? bias_ : bias_ * bias_gain_;
}

Tensor EqualizedWeights::linear(const Tensor& input) const {
  return at::linear(input, weight().flatten(1), bias());
}

}  // namespace flowrun
