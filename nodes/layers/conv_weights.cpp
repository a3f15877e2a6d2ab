#include "nodes/layers/conv_weights.h"

#include <ATen/ATen.h>
#include <c10/util/accumulate.h>

#include <cmath>

#include "nodes/layers/full_precision.h"
#include "runtime/recompute.h"
#include "runtime/weight_cache.h"

namespace flowrun {
namespace {

Tensor unit_vector(const Tensor& vector) { return vector / vector.norm().clamp_min(1e-12); }

}  // namespace

ConvWeights::ConvWeights(const Scope& scope, at::IntArrayRef shape, std::int64_t out_channels,
                         const ConvWeightSettings& settings)
    : norm_axis_(settings.norm_axis) {
  const std::int64_t inputs = c10::multiply_integers(shape.slice(1));
  const double bound = 1 / std::sqrt(inputs);
  if (settings.equalized) {
    weight_scale_ = settings.lr_scale / std::sqrt(settings.fan_in > 0 ? settings.fan_in : inputs);
    bias_scale_ = settings.lr_scale;
  }
  Tensor initial = settings.initial_weight;
  if (!initial.defined()) {
    Random random = scope.random("weight");
    initial = settings.equalized ? random.normal(shape) / settings.lr_scale
                                 : random.uniform(shape, -bound, bound);
  }
  add_weight(scope, initial, settings);

  if (settings.initial_bias.defined()) {
    bias_ = scope.parameter("bias", settings.initial_bias);
  } else if (settings.bias) {
    const bool is_zero = settings.zero_bias || settings.equalized || settings.initial_gain;
    bias_ = scope.parameter("bias",
                            is_zero ? at::zeros({out_channels})
                                    : scope.random("bias").uniform({out_channels}, -bound, bound));
  }
}

void ConvWeights::add_weight(const Scope& scope, const Tensor& initial,
                             const ConvWeightSettings& settings) {
  const auto length = [&] { return at::norm_except_dim(initial, 2, norm_axis_); };
  const auto gain = [&] {
    return settings.initial_gain ? at::full_like(length(), *settings.initial_gain) : length();
  };
  if (settings.weight_norm) {
    gain_ = scope.parameter("weight_g", gain());
    stored_ = scope.parameter("weight_v", initial);
  } else if (settings.spectral_norm) {
    stored_ = scope.parameter("weight_orig", initial);
    // From one iteration, since two random vectors would give an untrained model a divisor near 0.
    const Tensor matrix = initial.flatten(1);
    const Tensor right = unit_vector(matrix.t().mv(scope.random("u").normal({matrix.size(0)})));
    left_vector_ = scope.buffer("weight_u", unit_vector(matrix.mv(right)));
    right_vector_ = scope.buffer("weight_v", right);
  } else {
    stored_ =
        scope.parameter("weight", settings.initial_gain ? initial * (gain() / length()) : initial);
  }
}

Tensor ConvWeights::weight(const LayerCall& call) const {
  if (gain_.defined()) {
    return derived_from(stored_, "normalized",
                        [&] { return at::_weight_norm(stored_, gain_, norm_axis_); });
  }
  if (left_vector_.defined()) return spectrally_normalized(call.training && !call.again);
  return weight_scale_ == 1 ? stored_ : stored_ * weight_scale_;
}

Tensor ConvWeights::bias() const {
  return bias_scale_ == 1 || !bias_.defined() ? bias_ : bias_ * bias_scale_;
}

Tensor ConvWeights::spectrally_normalized(bool refines) const {
  keep_tape();
  const FullPrecision full_precision;
  const Tensor matrix = stored_.flatten(1);
  if (refines) {
    const at::NoGradGuard no_grad;
    right_vector_.copy_(unit_vector(matrix.t().mv(left_vector_)));
    left_vector_.copy_(unit_vector(matrix.mv(right_vector_)));
  }
  // Copies, because the next pass changes the vectors before this one's backward. A division
  // would pass over the weight twice more in that backward.
  return stored_ * left_vector_.clone().dot(matrix.mv(right_vector_.clone())).reciprocal();
}

}  // namespace flowrun
