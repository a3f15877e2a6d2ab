#pragma once

#include <cstdint>

#include "runtime/onnx.h"
#include "runtime/value.h"

namespace flowrun {

/// What to add at both ends of the last axis.
struct Padding {
  enum class Mode { zeros, reflect, edge };

  std::int64_t left = 0;
  std::int64_t right = 0;
  Mode mode = Mode::zeros;
};

/// Pads [channels, length] or [batch, channels, length]. Reflection does not repeat the edge, and
/// treats an input that is too short to mirror as if zeros followed it.
Tensor pad_ends(const Tensor& input, const Padding& padding);

/// The same for [batch, channels, length], with the channels last in the result's memory.
Tensor pad_channels_last(const Tensor& input, const Padding& padding);

/// Gives each item of a padded batch the ends that it would get alone. With a `period`, each is
/// padded further on the right, up to a multiple of that.
Tensor pad_each_item(const Tensor& input, const Lengths& lengths, const Padding& padding,
                     std::int64_t period = 1);

/// `pad_ends` in a graph, for [batch, channels, length] and with such a `period`. A graph that
/// keeps state takes the left side from the block before.
OnnxValue pad_ends(const OnnxValue& input, std::int64_t channels, const Padding& padding,
                   std::int64_t period = 1);

}  // namespace flowrun
