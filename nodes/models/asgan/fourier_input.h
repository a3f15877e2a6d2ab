#pragma once

#include <cstdint>

#include "core/options.h"
#include "nodes/layers/linear.h"

namespace flowrun::asgan {

/// The generator's first signal: fixed sine waves, which the style moves.
class FourierInput {
 public:
  FourierInput(const Scope& scope, const Options& options, std::int64_t frames);

  /// [batch, w_size] to [batch, frames, fourier_size].
  Tensor operator()(const Tensor& w) const;

 private:
  [[nodiscard]] Tensor shifted_waves(const Tensor& shift) const;
  [[nodiscard]] Tensor turned_waves(const Tensor& motion) const;

  std::int64_t frames_;
  bool turns_;
  Linear affine_;
  Linear mix_;
  Tensor frequencies_;
  Tensor phases_;
};

}  // namespace flowrun::asgan
