#pragma once

#include <cstdint>

#include "runtime/model.h"

namespace flowrun {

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
