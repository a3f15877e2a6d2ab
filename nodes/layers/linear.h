#pragma once

#include <cstdint>

#include "nodes/layers/conv_weights.h"

namespace flowrun {

/// PyTorch's linear layer, with its names and its start.
class Linear {
 public:
  Linear(const Scope& scope, std::int64_t in, std::int64_t out, bool bias = true);
  /// With another start: this weight [out, in], and a bias of zeros.
  Linear(const Scope& scope, const Tensor& initial_weight, bool bias = true);

  /// Over the last axis.
  Tensor operator()(const Tensor& input) const;

 private:
  Tensor weight_;
  Tensor bias_;
};

}  // namespace flowrun
