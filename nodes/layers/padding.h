#pragma once

#include <cstdint>

#include "runtime/value.h"

namespace flowrun {

/// What to add at both ends of the last axis.
struct Padding {
  enum class Mode { zeros, reflect };

  std::int64_t left = 0;
  std::int64_t right = 0;
  Mode mode = Mode::zeros;
};

/// Pads [channels, length] or [batch, channels, length]. Reflection does not repeat the edge, and
/// treats an input that is too short to mirror as if zeros followed it.
Tensor pad_ends(const Tensor& input, const Padding& padding);

/// The same for [batch, channels, length], with the channels last in the result's memory.
Tensor pad_channels_last(const Tensor& input, const Padding& padding);

}  // namespace flowrun
