#pragma once

#include <cstdint>

#include "runtime/summary.h"
#include "runtime/value.h"

namespace flowrun {

/// How a picture with one channel is coloured.
enum class Palette { heat, gray };

/// `levels` is [1 or 3, height, width], from 0 to 1; values beyond are clipped, and NaN is 0. A
/// side of more than 1024 pixels is shrunk.
Picture draw_picture(const Tensor& levels, Palette palette);

/// Bytes [1 or 3, height, width] as a PNG file, pixel for pixel.
std::string encode_png(const Tensor& image);

/// The mel spectrogram of [channels, samples]. Its scale is fixed, so that any two compare.
Picture draw_spectrogram(const Tensor& samples, std::int64_t rate);

}  // namespace flowrun
