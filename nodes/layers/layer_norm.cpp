#include "nodes/layers/layer_norm.h"

#include <ATen/ATen.h>

namespace flowrun {

LayerNorm::LayerNorm(const Scope& scope, std::int64_t channels, double eps)
    : weight_(scope.parameter("weight", at::ones({channels}))),
      bias_(scope.parameter("bias", at::zeros({channels}))),
      eps_(eps) {}

Tensor LayerNorm::operator()(const Tensor& input) const {
  return at::layer_norm(input.to(weight_.dtype()), weight_.sizes(), weight_, bias_, eps_);
}

Tensor LayerNorm::over_time(const Tensor& signal) const {
  const Tensor centred = signal.to(at::kFloat) - signal.mean(1, /*keepdim=*/true, at::kFloat);
  const Tensor variance = centred.square().mean(1, /*keepdim=*/true);
  return at::addcmul(bias_, centred, weight_ * (variance + eps_).rsqrt());
}

}  // namespace flowrun
