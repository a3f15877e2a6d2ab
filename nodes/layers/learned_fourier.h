#pragma once

#include <cstdint>

#include "runtime/layer.h"

namespace flowrun {

/// Describes a number u as [u, sin(2 pi u w), cos(2 pi u w)], with `half` learned frequencies w.
class LearnedFourier : public Layer {
 public:
  static LayerSpec spec();
  LearnedFourier(const Options& options, const Scope& scope)
      : LearnedFourier(scope, options.integer("out") / 2) {}
  LearnedFourier(const Scope& scope, std::int64_t half);

 protected:
  /// [batch] of any number type to float32 [batch, 2 * half + 1].
  [[nodiscard]] Value forward(const Value& input, const LayerCall& call) const override;

 private:
  Tensor frequencies_;
};

}  // namespace flowrun
