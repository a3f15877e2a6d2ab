#include "nodes/layers/learned_fourier.h"

#include <ATen/ATen.h>

#include <numbers>

#include "nodes/layers/full_precision.h"

namespace flowrun {

LearnedFourier::LearnedFourier(const Scope& scope, std::int64_t half)
    : frequencies_(scope.parameter("weights", scope.random("weights").normal({half}))) {
  declare(scope, "learned_fourier");
}

Value LearnedFourier::forward(const Value& input, const LayerCall& /*call*/) const {
  const FullPrecision full_precision;
  const Tensor column = input.tensor().to(frequencies_.device(), at::kFloat).unsqueeze(1);
  const Tensor angles = column * frequencies_ * (2 * std::numbers::pi);
  return at::cat({column, angles.sin(), angles.cos()}, 1);
}

}  // namespace flowrun
