#pragma once

#include "runtime/value.h"

// These take bytes [3, height, width] on the CPU and round as Pillow does, except for the hue,
// which Pillow holds in 8 bits. A factor of 1 changes nothing.
namespace flowrun {

/// [1, height, width]
Tensor luminance(const Tensor& image);

Tensor with_brightness(const Tensor& image, double factor);
Tensor with_contrast(const Tensor& image, double factor);
Tensor with_saturation(const Tensor& image, double factor);
/// From -0.5 to 0.5 of the colour circle.
Tensor with_hue_turned(const Tensor& image, double turns);

/// These two take any number of channels.
Tensor solarized(const Tensor& image, std::int64_t threshold);
/// Three box filters along each axis, which together have this deviation in pixels.
Tensor blurred(const Tensor& image, double deviation);

}  // namespace flowrun
