#include "nodes/image/pictures.h"

#include <ATen/ATen.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <stdexcept>

#include "nodes/image/png_writer.h"
#include "nodes/spectral/mel.h"

namespace flowrun {
namespace {

constexpr std::size_t palette_size = 256;

/// Red, green and blue for each level.
std::vector<std::uint8_t> palette_colors(Palette palette) {
  using Stops = std::vector<std::array<double, 3>>;
  const Stops stops = palette == Palette::gray
                          ? Stops{{0, 0, 0}, {255, 255, 255}}
                          : Stops{{0, 0, 4},     {44, 17, 95},    {114, 31, 129}, {183, 55, 121},
                                  {241, 96, 93}, {254, 176, 120}, {252, 253, 191}};
  std::vector<std::uint8_t> colors;
  for (std::size_t level = 0; level < palette_size; ++level) {
    const double place = static_cast<double>(level * (stops.size() - 1)) / (palette_size - 1);
    const std::size_t below = std::min(static_cast<std::size_t>(place), stops.size() - 2);
    for (std::size_t channel = 0; channel < 3; ++channel) {
      colors.push_back(static_cast<std::uint8_t>(std::lround(std::lerp(
          stops[below][channel], stops[below + 1][channel], place - static_cast<double>(below)))));
    }
  }
  return colors;
}

/// `pixels` is contiguous bytes, [height, width, 1 or 3].
std::string png_of(const Tensor& pixels, Palette palette) {
  return pixels.size(2) == 3 ? encode_pixels(pixels)
                             : encode_pixels(pixels, palette_colors(palette));
}

}  // namespace

std::string encode_png(const Tensor& image) {
  return png_of(image.cpu().permute({1, 2, 0}).contiguous(), Palette::gray);
}

Picture draw_picture(const Tensor& levels, Palette palette) {
  constexpr std::int64_t longest_side = 1024;
  const std::int64_t height = std::min(levels.size(1), longest_side);
  const std::int64_t width = std::min(levels.size(2), longest_side);
  Tensor clean = at::nan_to_num(levels.to(at::kCPU, at::kFloat)).clamp(0, 1);
  if (height < levels.size(1) || width < levels.size(2)) {
    clean = at::adaptive_avg_pool2d(clean, {height, width});
  }
  const Tensor pixels = (clean * 255).round().to(at::kByte).permute({1, 2, 0}).contiguous();
  return {.png = png_of(pixels, palette), .width = width, .height = height};
}

Picture draw_spectrogram(const Tensor& samples, std::int64_t rate) {
  constexpr std::int64_t mels = 128;
  constexpr std::int64_t most_frames = 512;
  constexpr double darkest_db = -80;
  constexpr double brightest_db = 10;

  // A window of 30 to 60 ms.
  const auto n_fft = static_cast<std::int64_t>(
      std::bit_ceil(static_cast<std::uint64_t>(std::clamp<std::int64_t>(rate / 32, 64, 16384))));
  const std::int64_t hop = std::clamp((samples.size(1) / most_frames) + 1, n_fft / 16, n_fft);
  const Tensor mono = at::nan_to_num(samples.to(at::kCPU, at::kFloat), 0, 1, -1).mean(0);
  const Tensor spectrum =
      short_time_spectrum(at::constant_pad_nd(mono, {n_fft / 2, n_fft / 2}),
                          {.n_fft = n_fft, .hop = hop, .window = n_fft, .normalized = true});
  const Tensor density =
      to_mel(spectral_power(spectrum),
             {.rate = rate, .n_fft = n_fft, .mels = mels, .max_hz = static_cast<double>(rate) / 2});
  const double bin_hz = static_cast<double>(rate) / static_cast<double>(n_fft);
  const Tensor db = 10 * (density * bin_hz).log10();
  const Tensor levels = (db - darkest_db) / (brightest_db - darkest_db);
  return draw_picture(levels.t().flip(0).unsqueeze(0), Palette::heat);
}

}  // namespace flowrun
