#pragma once

#include <cstdint>

#include "runtime/layer.h"

namespace flowrun {

inline constexpr double batch_norm_epsilon = 1e-5;

/// Normalizes [batch, channels, ...] by the statistics of all ranks' items, in float32, and moves
/// the running statistics, if they are defined, towards them. Padding does not count.
Tensor normalize_across_ranks(const Tensor& input, const BatchShare& share,
                              const Tensor& running_mean, const Tensor& running_variance,
                              double momentum, const Lengths& lengths = {},
                              double epsilon = batch_norm_epsilon);

/// PyTorch's batch norm for [batch, channels, ...], over the items of all ranks. Its model must be
/// `collective`.
class BatchNorm : public Layer {
 public:
  static LayerSpec spec();
  BatchNorm(const Options& options, const Scope& scope)
      : BatchNorm(scope, options.integer("in"), options.number("momentum")) {}
  /// `statistics` is the role of the running ones.
  BatchNorm(const Scope& scope, std::int64_t channels, double momentum,
            ModelTensor::Role statistics = ModelTensor::Role::buffer);

 protected:
  [[nodiscard]] Value forward(const Value& input, const LayerCall& call) const override;

 private:
  double momentum_;
  Tensor weight_;
  Tensor bias_;
  Tensor mean_;
  Tensor variance_;
  Tensor batches_;
};

}  // namespace flowrun
