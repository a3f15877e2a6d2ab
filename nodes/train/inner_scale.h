#pragma once

#include "runtime/node.h"
#include "runtime/precision.h"

namespace flowrun {

/// The loss scale for a node that takes gradients on the way to a `backward`. Unscaled, fp16 would
/// round them to zero.
class InnerScale {
 public:
  explicit InnerScale(const NodeSetup& setup) {
    const int index = optimizer_behind(setup.flow, setup.node);
    if (index >= 0) optimizer_ = &setup.models.optimizer(index);
  }

  /// Nothing unless that backward's optimizer scales its loss.
  [[nodiscard]] std::optional<double> operator()() const {
    if (optimizer_ == nullptr || !optimizer_->scales_loss()) return std::nullopt;
    return optimizer_->loss_scale();
  }

 private:
  const Optimizer* optimizer_ = nullptr;
};

}  // namespace flowrun
