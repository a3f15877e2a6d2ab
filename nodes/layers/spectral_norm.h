#pragma once

#include <cstdint>

#include "runtime/model.h"

namespace flowrun {

/// A convolution's weight divided by its largest singular value, and its bias, under the names of
/// PyTorch's `spectral_norm`.
class SpectralNormWeights {
 public:
  SpectralNormWeights(const Scope& scope, at::IntArrayRef shape);

  /// In training, first refines the estimate of that value by one power iteration.
  [[nodiscard]] Tensor weight(bool training) const;
  [[nodiscard]] const Tensor& bias() const { return bias_; }

 private:
  Tensor original_;
  Tensor bias_;
  Tensor left_;
  Tensor right_;
};

}  // namespace flowrun
