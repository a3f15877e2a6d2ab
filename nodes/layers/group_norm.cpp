#include "nodes/layers/group_norm.h"

#include <ATen/ATen.h>

namespace flowrun {

GroupNorm::GroupNorm(const Scope& scope, std::int64_t groups, std::int64_t channels)
    : groups_(groups),
      weight_(scope.parameter("weight", at::ones({channels}))),
      bias_(scope.parameter("bias", at::zeros({channels}))) {}

Tensor GroupNorm::operator()(const Tensor& input) const {
  return at::group_norm(input, groups_, weight_, bias_, /*eps=*/1e-5);
}

}  // namespace flowrun
