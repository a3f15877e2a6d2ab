#include "nodes/audio/signal/loudness.h"

#include <ATen/ATen.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>
#include <numeric>

namespace flowrun {
namespace {

struct Biquad {
  double operator()(double x) {
    const double y = (b[0] * x) + memory[0];
    memory = {(b[1] * x) - (a[0] * y) + memory[1], (b[2] * x) - (a[1] * y)};
    return y;
  }

  std::array<double, 3> b;
  std::array<double, 2> a;
  std::array<double, 2> memory = {};
};

/// The shelf and the high-pass whose coefficients the standard gives for 48 kHz.
std::array<Biquad, 2> k_weighting(double rate) {
  const auto stage = [&](double hz, double q, double gain_db) {
    const double k = std::tan(std::numbers::pi * std::min(hz / rate, 0.49));
    const double high = std::pow(10, gain_db / 20);
    const double middle = std::pow(high, 0.4996667741545416) * k / q;
    const double scale = 1 + (k / q) + (k * k);
    return Biquad{{(high + middle + (k * k)) / scale, 2 * ((k * k) - high) / scale,
                   (high - middle + (k * k)) / scale},
                  {2 * ((k * k) - 1) / scale, (1 - (k / q) + (k * k)) / scale}};
  };
  Biquad high_pass = stage(38.13547087602444, 0.5003270373238773, 0);
  high_pass.b = {1, -2, 1};
  return {stage(1681.974450955533, 0.7071752369554196, 3.999843853973347), high_pass};
}

/// Surround channels count more, and the one for low frequencies not at all.
double channel_weight(std::uint32_t speakers, std::int64_t channel) {
  constexpr std::uint32_t low_frequencies = 0x8;
  constexpr std::uint32_t back = 0x30;
  constexpr std::uint32_t sides = 0x600;
  const std::uint32_t surround = (speakers & sides) != 0 ? sides : back;
  for (; channel > 0; --channel) speakers &= speakers - 1;
  const std::uint32_t own = speakers & ~(speakers - 1);
  if (own == low_frequencies) return 0;
  return (own & surround) != 0 ? 1.41 : 1;
}

}  // namespace

double integrated_loudness(const Tensor& samples, const AudioInfo& audio) {
  constexpr double offset_db = -0.691;
  const Tensor host = samples.detach().to(at::kCPU, at::kFloat);
  const auto values = host.accessor<float, 2>();
  const std::int64_t length = host.size(1);
  std::vector<double> energy_before(length + 1);
  for (std::int64_t channel = 0; channel < host.size(0); ++channel) {
    auto [shelf, high_pass] = k_weighting(static_cast<double>(audio.rate));
    const double weight = channel_weight(audio.speakers, channel);
    for (std::int64_t i = 0; i < length; ++i) {
      const double weighted = high_pass(shelf(values[channel][i]));
      energy_before[i + 1] += weight * weighted * weighted;
    }
  }
  std::partial_sum(energy_before.begin(), energy_before.end(), energy_before.begin());

  const std::int64_t block = std::min(length, audio.rate * 4 / 10);
  std::vector<double> powers;
  for (std::int64_t tenth = 0, start = 0; start + block <= length;
       start = ++tenth * audio.rate / 10)
    powers.push_back((energy_before[start + block] - energy_before[start]) /
                     static_cast<double>(block));
  const auto mean_above = [&](double gate) {
    std::erase_if(powers, [&](double power) { return !(power > gate); });
    return std::reduce(powers.begin(), powers.end()) /
           static_cast<double>(std::max<std::size_t>(1, powers.size()));
  };
  // One gate at -70 LUFS, and one 10 LU below what passes that.
  const double audible = mean_above(std::pow(10, (-70 - offset_db) / 10));
  return offset_db + (10 * std::log10(mean_above(audible / 10)));
}

}  // namespace flowrun
