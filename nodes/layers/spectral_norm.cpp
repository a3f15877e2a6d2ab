#include "nodes/layers/spectral_norm.h"

#include <ATen/ATen.h>
#include <ATen/core/grad_mode.h>

#include <cmath>

#include "nodes/layers/full_precision.h"

namespace flowrun {
namespace {

Tensor unit_vector(const Tensor& vector) { return vector / vector.norm().clamp_min(1e-12); }

}  // namespace

SpectralNormWeights::SpectralNormWeights(const Scope& scope, at::IntArrayRef shape) {
  const double bound = 1 / std::sqrt(c10::multiply_integers(shape.slice(1)));
  const Tensor drawn = scope.random("weight").uniform(shape, -bound, bound);
  original_ = scope.parameter("weight_orig", drawn);
  bias_ = scope.parameter("bias", scope.random("bias").uniform({shape[0]}, -bound, bound));
  // From one iteration, since two random vectors would give an untrained model a divisor near 0.
  const Tensor right = unit_vector(drawn.flatten(1).t().mv(scope.random("u").normal({shape[0]})));
  left_ = scope.buffer("weight_u", unit_vector(drawn.flatten(1).mv(right)));
  right_ = scope.buffer("weight_v", right);
}

Tensor SpectralNormWeights::weight(bool training) const {
  const FullPrecision full_precision;
  const Tensor matrix = original_.flatten(1);
  if (training) {
    const at::NoGradGuard no_grad;
    right_.copy_(unit_vector(matrix.t().mv(left_)));
    left_.copy_(unit_vector(matrix.mv(right_)));
  }
  // Copies, because the next pass changes the vectors before this one's backward.
  return original_ / left_.clone().dot(matrix.mv(right_.clone()));
}

}  // namespace flowrun
