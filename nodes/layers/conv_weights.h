#pragma once

#include <cstdint>
#include <optional>

#include "runtime/model.h"

namespace flowrun {

struct ConvWeightSettings {
  /// Learns a direction `weight_v` and a length `weight_g` for each index of the first axis.
  bool weight_norm = false;
  /// Starts each index of the first axis at this length, and the bias at zero. Without it both
  /// start as in PyTorch, uniform within 1 / sqrt(fan-in).
  std::optional<double> initial_gain = {};
  bool bias = true;
};

/// The weight and bias of a convolution of any kind.
class ConvWeights {
 public:
  ConvWeights(const Scope& scope, at::IntArrayRef shape, std::int64_t out_channels,
              const ConvWeightSettings& settings);

  [[nodiscard]] Tensor weight() const;
  [[nodiscard]] const Tensor& bias() const { return bias_; }

 private:
  Tensor direction_;
  Tensor gain_;  ///< Undefined without weight norm.
  Tensor bias_;  ///< Undefined without a bias.
};

}  // namespace flowrun
