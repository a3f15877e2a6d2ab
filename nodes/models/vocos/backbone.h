#pragma once

#include "runtime/layer.h"

namespace flowrun::vocos {

struct BackboneSettings {
  std::int64_t in = 0;
  std::int64_t width = 0;
  std::int64_t inner_width = 0;
  std::int64_t blocks = 0;
};

/// A convolution to the width, and ConvNeXt blocks between two norms, on [batch, channels, frames].
Sequential backbone(const Scope& scope, const BackboneSettings& settings);

}  // namespace flowrun::vocos
