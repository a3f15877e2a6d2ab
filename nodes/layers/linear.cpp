#include "nodes/layers/linear.h"

#include <ATen/ATen.h>

namespace flowrun {

Linear::Linear(const Scope& scope, std::int64_t in, std::int64_t out, bool bias) {
  const ConvWeights drawn(scope, {out, in}, out, {.bias = bias});
  weight_ = drawn.weight();
  bias_ = drawn.bias();
}

Linear::Linear(const Scope& scope, const Tensor& initial_weight, bool bias)
    : weight_(scope.parameter("weight", initial_weight)),
      bias_(bias ? scope.parameter("bias", at::zeros({initial_weight.size(0)})) : Tensor()) {}

Tensor Linear::operator()(const Tensor& input) const { return at::linear(input, weight_, bias_); }

}  // namespace flowrun
