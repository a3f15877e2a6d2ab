#include "nodes/layers/linear.h"

#include <ATen/ATen.h>

namespace flowrun {

Linear::Linear(const Scope& scope, std::int64_t in, std::int64_t out, bool bias)
    : weights_(scope, {out, in}, out, {.bias = bias}) {}

Tensor Linear::operator()(const Tensor& input) const {
  return at::linear(input, weights_.weight(), weights_.bias());
}

}  // namespace flowrun
