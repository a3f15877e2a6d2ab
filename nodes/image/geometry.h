#pragma once

#include <cstdint>

#include "core/span.h"
#include "runtime/random.h"

// These take [channels, height, width]. Bytes stay bytes.
namespace flowrun {

struct ImageSize {
  std::int64_t height = 0;
  std::int64_t width = 0;

  static ImageSize of(const Tensor& image) { return {image.size(-2), image.size(-1)}; }
  bool operator==(const ImageSize&) const = default;
};

/// The columns from x0 up to x1, and the rows from y0 up to y1.
struct ImageBox {
  std::int64_t x0 = 0;
  std::int64_t y0 = 0;
  std::int64_t x1 = 0;
  std::int64_t y1 = 0;

  [[nodiscard]] ImageSize size() const { return {y1 - y0, x1 - x0}; }
  [[nodiscard]] Tensor within(const Tensor& image) const {
    return image.slice(-2, y0, y1).slice(-1, x0, x1);
  }
  [[nodiscard]] Tensor tensor() const;
  bool operator==(const ImageBox&) const = default;
};

enum class ResizeFilter { bilinear, bicubic, nearest };

/// Antialiased, except for `nearest`. Also takes a batch.
Tensor resized(const Tensor& image, const ImageSize& size, ResizeFilter filter);

/// The middle, after halving by a box filter and then a bicubic resize until the image just covers
/// the size.
Tensor center_crop(Tensor image, const ImageSize& size);

/// A box with a uniform share of the `area` and a log-uniform `aspect`, width over height. After
/// ten that do not fit, the largest central box within that aspect.
ImageBox draw_box(const ImageSize& within, const Span& area, const Span& aspect, Random& random);

}  // namespace flowrun
