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

}  // namespace flowrun
