#pragma once

#include <cstdint>

#include "runtime/model.h"

namespace flowrun {

/// Describes a number u as [u, sin(2 pi u w), cos(2 pi u w)], with `half` learned frequencies w.
class LearnedFourier {
 public:
  LearnedFourier(const Scope& scope, std::int64_t half);

  /// [batch] of any number type to float32 [batch, 2 * half + 1].
  Tensor operator()(const Tensor& u) const;

 private:
  Tensor frequencies_;
};

}  // namespace flowrun
