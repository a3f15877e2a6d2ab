#include "nodes/image/color.h"

#include <ATen/ATen.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <numeric>
#include <vector>

namespace flowrun {
namespace {

using Byte = std::uint8_t;

/// `to[i] = of(i)`. Blocks of a fixed size that cannot overlap the inputs are what compilers turn
/// into vector code at -O2.
template <class Element>
void fill_bytes(Byte* to, std::int64_t count, const Element& of) {
  constexpr std::int64_t block = 32;
  std::int64_t done = 0;
  for (; done + block <= count; done += block) {
    std::array<Byte, block> results;  // NOLINT(*-member-init): the next line fills it.
    for (std::int64_t i = 0; i < block; ++i) results[i] = static_cast<Byte>(of(done + i));
    std::memcpy(to + done, results.data(), block);
  }
  for (; done < count; ++done) to[done] = static_cast<Byte>(of(done));
}

/// An image with its planes one after another, and room for a result.
struct Planes {
  explicit Planes(const Tensor& image)
      : source(image.contiguous()),
        result(at::empty_like(source)),
        pixels(source.size(1) * source.size(2)),
        from(source.data_ptr<Byte>()),
        to(result.data_ptr<Byte>()) {}

  Tensor source;
  Tensor result;
  std::int64_t pixels;
  const Byte* from;
  Byte* to;
};

int blended(float base, float value, float factor) {
  return std::clamp(static_cast<int>(base + (factor * (value - base))), 0, 255);
}

Tensor blended_with_level(const Tensor& image, float level, double factor) {
  const Planes planes(image);
  fill_bytes(planes.to, image.numel(),
             [from = planes.from, level, share = static_cast<float>(factor)](std::int64_t i) {
               return blended(level, from[i], share);
             });
  return planes.result;
}

/// A box filter whose outermost two taps count only in part, in fixed point.
struct PartialBox {
  explicit PartialBox(double deviation) {
    const auto variance = static_cast<float>(deviation * deviation / 3);
    const float whole = std::floor((std::sqrt((12 * variance) + 1) - 1) / 2);
    const float part = ((2 * whole) + 1) * ((whole * (whole + 1)) - (3 * variance)) /
                       (6 * (variance - ((whole + 1) * (whole + 1))));
    reach = static_cast<std::int64_t>(whole) + 1;
    inner_weight = static_cast<std::uint32_t>(one / ((2 * (whole + part)) + 1));
    outer_weight = (one - (static_cast<std::uint32_t>((2 * reach) - 1) * inner_weight)) / 2;
  }

  /// Filters `count` bytes from `from` on, between neighbours that are `stride` apart.
  void apply(const Byte* from, std::int64_t stride, std::int64_t count, Byte* to) const {
    const auto filter = [&](const auto& inner_sum) {
      fill_bytes(to, count,
                 [&inner_sum, low = from - (reach * stride), high = from + (reach * stride),
                  inner = inner_weight, outer = outer_weight](std::int64_t i) {
                   return ((inner_sum(i) * inner) + ((low[i] + high[i]) * outer) + (one / 2)) / one;
                 });
    };
    if (reach == 1) {
      filter([from](std::int64_t i) -> std::uint32_t { return from[i]; });
    } else if (reach == 2) {
      filter([=](std::int64_t i) -> std::uint32_t {
        return from[i - stride] + from[i] + from[i + stride];
      });
    } else {
      filter([&](std::int64_t i) {
        std::uint32_t sum = 0;
        for (std::int64_t tap = 1 - reach; tap < reach; ++tap) sum += from[i + (tap * stride)];
        return sum;
      });
    }
  }

  static constexpr std::uint32_t one = 1U << 24U;
  std::int64_t reach;
  std::uint32_t inner_weight;
  std::uint32_t outer_weight;
};

/// Three passes over `length` elements of `stride` bytes each, whose ends repeat.
void blur_line(const PartialBox& box, Byte* line, std::int64_t length, std::int64_t stride,
               std::vector<Byte>& padded) {
  const std::int64_t bytes = length * stride;
  padded.resize(bytes + (2 * box.reach * stride));
  Byte* const middle = padded.data() + (box.reach * stride);
  for (int pass = 0; pass < 3; ++pass) {
    std::copy_n(line, bytes, middle);
    for (std::int64_t margin = 0; margin < box.reach; ++margin) {
      std::copy_n(line, stride, padded.data() + (margin * stride));
      std::copy_n(line + bytes - stride, stride, middle + bytes + (margin * stride));
    }
    box.apply(middle, stride, bytes, line);
  }
}

}  // namespace

Tensor luminance(const Tensor& image) {
  const Planes planes(image);
  fill_bytes(planes.to, planes.pixels, [red = planes.from, pixels = planes.pixels](std::int64_t i) {
    return ((red[i] * 19'595U) + (red[pixels + i] * 38'470U) + (red[(2 * pixels) + i] * 7471U) +
            0x8000U) >>
           16U;
  });
  return planes.result.slice(0, 0, 1);
}

Tensor with_brightness(const Tensor& image, double factor) {
  return blended_with_level(image, 0, factor);
}

Tensor with_contrast(const Tensor& image, double factor) {
  const Tensor gray = luminance(image);
  const auto* const levels = gray.data_ptr<Byte>();
  const auto sum =
      static_cast<double>(std::accumulate(levels, levels + gray.numel(), std::int64_t{0}));
  return blended_with_level(
      image, static_cast<float>(std::round(sum / static_cast<double>(gray.numel()))), factor);
}

Tensor with_saturation(const Tensor& image, double factor) {
  const Planes planes(image);
  const Tensor gray = luminance(planes.source);
  for (std::int64_t start = 0; start < image.numel(); start += planes.pixels) {
    fill_bytes(planes.to + start, planes.pixels,
               [from = planes.from + start, base = gray.data_ptr<Byte>(),
                share = static_cast<float>(factor)](std::int64_t i) {
                 return blended(base[i], from[i], share);
               });
  }
  return planes.result;
}

// Nested minima and a plain cast of a number that is never negative let the loop vectorize.
// NOLINTBEGIN(modernize-min-max-use-initializer-list,bugprone-incorrect-roundings)
Tensor with_hue_turned(const Tensor& image, double turns) {
  const Planes planes(image);
  for (int channel = 0; channel < 3; ++channel) {
    // In sixths of the circle, from this channel's opposite colour.
    const auto offset = static_cast<float>(std::fmod((6 * turns) + 9 - (2 * channel), 6));
    fill_bytes(planes.to + (channel * planes.pixels), planes.pixels,
               [from = planes.from, pixels = planes.pixels, offset](std::int64_t i) {
                 const int red = from[i];
                 const int green = from[pixels + i];
                 const int blue = from[(2 * pixels) + i];
                 const int high = std::max(red, std::max(green, blue));
                 const int chroma = high - std::min(red, std::min(green, blue));
                 // Angles are multiplied by the chroma, which saves dividing by it.
                 const int unless_red =
                     high == green ? (2 * chroma) + blue - red : (4 * chroma) + red - green;
                 const int hue = high == red ? green - blue : unless_red;
                 const int angle =
                     hue + static_cast<int>((offset * static_cast<float>(chroma)) + 0.5F);
                 const int from_opposite = std::min(
                     std::abs(angle),
                     std::min(std::abs(angle - (6 * chroma)), std::abs(angle - (12 * chroma))));
                 return high - std::min(chroma, std::max(0, (2 * chroma) - from_opposite));
               });
  }
  return planes.result;
}
// NOLINTEND(modernize-min-max-use-initializer-list,bugprone-incorrect-roundings)

Tensor solarized(const Tensor& image, std::int64_t threshold) {
  const Planes planes(image);
  fill_bytes(planes.to, image.numel(),
             [from = planes.from, least = static_cast<int>(threshold)](std::int64_t i) {
               return from[i] >= least ? 255 - from[i] : from[i];
             });
  return planes.result;
}

Tensor blurred(const Tensor& image, double deviation) {
  const PartialBox box(deviation);
  const Tensor result = image.clone(at::MemoryFormat::Contiguous);
  const auto [height, width] = std::pair(image.size(1), image.size(2));
  std::vector<Byte> padded;
  for (std::int64_t channel = 0; channel < image.size(0); ++channel) {
    Byte* const plane = result.data_ptr<Byte>() + (channel * height * width);
    for (std::int64_t row = 0; row < height; ++row)
      blur_line(box, plane + (row * width), width, 1, padded);
    blur_line(box, plane, height, width, padded);
  }
  return result;
}

}  // namespace flowrun
