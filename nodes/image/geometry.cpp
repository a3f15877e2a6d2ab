#include "nodes/image/geometry.h"

#include <ATen/ATen.h>

#include <algorithm>
#include <cmath>

namespace flowrun {
namespace {

std::int64_t round_half_even(double number) { return std::llrint(number); }

/// The first of the inputs whose centres an output covers, and their number. A centre on the border
/// goes where Pillow's rounding sends it.
std::pair<std::int64_t, int> covered_by(std::int64_t output, double scale) {
  const double centre = (static_cast<double>(output) + 0.5) * scale;
  const auto is_covered = [&](std::int64_t input) {
    const double offset = (static_cast<double>(input) - centre + 0.5) * (1 / scale);
    return offset > -0.5 && offset <= 0.5;
  };
  std::int64_t first = std::llround(centre - (scale / 2));
  std::int64_t end = std::llround(centre + (scale / 2));
  if (!is_covered(first)) ++first;
  if (!is_covered(end - 1)) --end;
  return {first, static_cast<int>(end - first)};
}

/// Halves the middle axis of [outer, length, inner] by averaging.
Tensor halved_rows(const Tensor& bytes) {
  const std::int64_t length = bytes.size(1);
  const std::int64_t inner = bytes.size(2);
  const std::int64_t half = length / 2;
  std::vector<std::pair<std::int64_t, int>> spans;
  for (std::int64_t row = 0; row < half; ++row)
    spans.push_back(covered_by(row, static_cast<double>(length) / static_cast<double>(half)));
  const Tensor result = at::empty({bytes.size(0), half, inner}, at::kByte);
  auto* to = result.data_ptr<std::uint8_t>();
  const auto* plane = bytes.data_ptr<std::uint8_t>();
  for (std::int64_t outer = bytes.size(0); outer > 0; --outer, plane += length * inner) {
    for (const auto& [first, count] : spans) {
      const std::uint8_t* const from = plane + (first * inner);
      const std::uint8_t* const last = from + ((count - 1) * inner);
      if (count < 3) {
        for (std::int64_t i = 0; i < inner; ++i) to[i] = (from[i] + last[i] + 1) / 2;
      } else {
        for (std::int64_t i = 0; i < inner; ++i)
          to[i] = (from[i] + from[inner + i] + last[i] + 1) / 3;
      }
      to += inner;
    }
  }
  return result;
}

Tensor halved(const Tensor& image) {
  const Tensor narrow = halved_rows(image.permute({1, 2, 0}).contiguous());
  return halved_rows(narrow.view({1, narrow.size(0), -1}))
      .view({-1, narrow.size(1), narrow.size(2)})
      .permute({2, 0, 1});
}

}  // namespace

Tensor ImageBox::tensor() const { return at::tensor({x0, y0, x1, y1}, at::kLong); }

Tensor resized(const Tensor& image, const ImageSize& size, ResizeFilter filter) {
  if (ImageSize::of(image) == size) return image;
  if (image.dim() == 3) {
    // ATen is fast on bytes only if it can tell their layout.
    const auto layout =
        image.stride(0) == 1 ? at::MemoryFormat::ChannelsLast : at::MemoryFormat::Contiguous;
    return resized(image.unsqueeze(0).contiguous(layout), size, filter)[0];
  }
  if (!image.is_floating_point() && (image.scalar_type() != at::kByte || !image.is_cpu())) {
    const Tensor result = resized(image.to(at::kFloat), size, filter).round();
    return (image.scalar_type() == at::kByte ? result.clamp(0, 255) : result).to(image.dtype());
  }
  const std::array<std::int64_t, 2> shape = {size.height, size.width};
  if (filter == ResizeFilter::nearest) return at::_upsample_nearest_exact2d(image, shape);
  return filter == ResizeFilter::bicubic
             ? at::_upsample_bicubic2d_aa(image, shape, /*align_corners=*/false)
             : at::_upsample_bilinear2d_aa(image, shape, /*align_corners=*/false);
}

Tensor center_crop(Tensor image, const ImageSize& size) {
  while (image.size(1) >= 2 * size.height && image.size(2) >= 2 * size.width) image = halved(image);
  const auto height = static_cast<double>(image.size(1));
  const auto width = static_cast<double>(image.size(2));
  const double scale =
      std::max(static_cast<double>(size.height) / height, static_cast<double>(size.width) / width);
  // A sliver of an image would grow beyond all bounds, and only its middle is wanted.
  constexpr double widest_margin = 8;
  for (const auto& [axis, wanted] : {std::pair(1, size.height), {2, size.width}}) {
    const std::int64_t enough =
        std::llround(std::ceil(widest_margin * static_cast<double>(wanted) / scale));
    if (image.size(axis) > enough)
      return center_crop(image.narrow(axis, (image.size(axis) - enough) / 2, enough), size);
  }
  const ImageSize covering{round_half_even(height * scale), round_half_even(width * scale)};
  const std::int64_t x0 = (covering.width - size.width) / 2;
  const std::int64_t y0 = (covering.height - size.height) / 2;
  return ImageBox{x0, y0, x0 + size.width, y0 + size.height}.within(
      resized(image, covering, ResizeFilter::bicubic));
}

ImageBox draw_box(const ImageSize& within, const Span& area, const Span& aspect, Random& random) {
  constexpr int tries = 10;
  const auto height = static_cast<double>(within.height);
  const auto width = static_cast<double>(within.width);
  for (int tried = 0; tried < tries; ++tried) {
    const double pixels = height * width * random.uniform(area[0], area[1]);
    const double ratio = std::exp(random.uniform(std::log(aspect[0]), std::log(aspect[1])));
    const ImageSize size{round_half_even(std::sqrt(pixels / ratio)),
                         round_half_even(std::sqrt(pixels * ratio))};
    if (size.height < 1 || size.width < 1 || size.height > within.height ||
        size.width > within.width)
      continue;
    const std::int64_t y0 = random.below(within.height - size.height + 1);
    const std::int64_t x0 = random.below(within.width - size.width + 1);
    return {x0, y0, x0 + size.width, y0 + size.height};
  }
  const ImageSize size{
      std::clamp<std::int64_t>(round_half_even(width / aspect[0]), 1, within.height),
      std::clamp<std::int64_t>(round_half_even(height * aspect[1]), 1, within.width)};
  const std::int64_t x0 = (within.width - size.width) / 2;
  const std::int64_t y0 = (within.height - size.height) / 2;
  return {x0, y0, x0 + size.width, y0 + size.height};
}

}  // namespace flowrun
