#pragma once

#include <cstdint>

#include "runtime/model.h"

namespace flowrun {

inline constexpr double batch_norm_epsilon = 1e-5;

/// Normalizes [batch, channels, ...] by the statistics of all ranks' items, in float32, and moves
/// the running statistics, if they are defined, towards them. Padding does not count.
Tensor normalize_across_ranks(const Tensor& input, const Tensor& running_mean,
                              const Tensor& running_variance, double momentum,
                              const Lengths& lengths = {}, double epsilon = batch_norm_epsilon);

/// PyTorch's batch norm for [batch, channels], over the items of all ranks, in float32. Its model
/// must be `collective`. The running statistics keep their changes when an update is skipped.
class SyncBatchNorm {
 public:
  SyncBatchNorm(const Scope& scope, std::int64_t channels);

  Tensor operator()(const Tensor& input, bool training) const;

 private:
  Tensor weight_;
  Tensor bias_;
  Tensor mean_;
  Tensor variance_;
  Tensor batches_;
};

}  // namespace flowrun
