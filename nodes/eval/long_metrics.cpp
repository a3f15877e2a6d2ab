#include "nodes/eval/long_metrics.h"

#include <ATen/ATen.h>

#include <cmath>

#include "nodes/eval/audio_metrics.h"

namespace flowrun {
namespace {

constexpr std::int64_t stretch_samples = 1 << 18;

/// Calls `visit` with the power [2, channels, frames, bins] of one stretch after another. The
/// signals count as filled with zeros up to `least_samples`.
void for_each_power(const SignalPair& signals, const StftSettings& stft, std::int64_t least_samples,
                    const std::function<void(const Tensor&)>& visit) {
  const std::int64_t last = std::max(signals.length, least_samples) - 1;
  const std::int64_t frames = ((last + 1 + (2 * stft.padding) - stft.n_fft) / stft.hop) + 1;
  for (std::int64_t first = 0; first < frames; first += stretch_samples / stft.hop) {
    const std::int64_t begin = (first * stft.hop) - stft.padding;
    const std::int64_t end =
        ((std::min(frames, first + (stretch_samples / stft.hop)) - 1) * stft.hop) - stft.padding +
        stft.n_fft;
    const Tensor places = last - (last - at::arange(begin, end).abs()).abs();
    const std::int64_t lowest = places.min().item().toLong();
    const Tensor reflected =
        signals.read(lowest, places.max().item().toLong() + 1).index_select(2, places - lowest);
    visit(spectral_power(short_time_spectrum(reflected, {stft.n_fft, stft.hop, stft.window})));
  }
}

}  // namespace

double si_snr(const SignalPair& signals) {
  Tensor means = at::zeros({}, at::kDouble);
  signals.for_each_stretch(stretch_samples, [&](std::int64_t begin, std::int64_t end) {
    means = means + signals.read(begin, end).sum(2, /*keepdim=*/true, at::kDouble);
  });
  means = means / signals.length;
  Tensor sums = at::zeros({}, at::kDouble);
  signals.for_each_stretch(stretch_samples, [&](std::int64_t begin, std::int64_t end) {
    const Tensor both = signals.read(begin, end) - means;
    sums = sums + at::cat({both.square().sum(2), both.prod(0, /*keepdim=*/true).sum(2)});
  });
  return si_snr_of_sums(sums[0], sums[1], sums[2]).item<double>();
}

double mel_distance(const SignalPair& signals) {
  const std::vector<MelScale> scales = {
      {256, 64, 1e-5}, {512, 64, 1e-5}, {1024, 64, 1e-5}, {2048, 64, 1e-5}};
  double total = 0;
  for (const MelScale& scale : scales) {
    double sum = 0;
    double count = 0;
    for_each_power(signals, scale.stft(), scales.back().stft().min_samples(),
                   [&](const Tensor& power) {
                     const Tensor levels =
                         to_mel(power, scale.filters(signals.rate)).clamp_min(scale.floor).log10();
                     sum += (levels[1] - levels[0]).abs().sum(at::kDouble).item<double>();
                     count += static_cast<double>(levels[0].numel());
                   });
    total += sum / count;
  }
  return total / static_cast<double>(scales.size());
}

double stft_distance(const SignalPair& signals) {
  const std::vector<std::int64_t> windows = {512, 1024, 2048};
  double total = 0;
  for (const std::int64_t window : windows) {
    Tensor sums = at::zeros({3}, at::kDouble);
    double count = 0;
    for_each_power(signals, {window, window / 4, window, window / 2}, windows.back(),
                   [&](const Tensor& power) {
                     const Tensor sizes = power.clamp_min(least_stft_power).sqrt();
                     sums +=
                         at::stack({(sizes[1] - sizes[0]).square().sum(), sizes[0].square().sum(),
                                    (sizes[1] / sizes[0]).log().abs().sum()});
                     count += static_cast<double>(sizes[0].numel());
                   });
    total += ((sums[0] / sums[1]).sqrt() + sums[2] / count).item<double>();
  }
  return total / static_cast<double>(windows.size());
}

}  // namespace flowrun
