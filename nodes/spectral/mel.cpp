#include "nodes/spectral/mel.h"

#include <ATen/ATen.h>

#include <cmath>
#include <tuple>

#include "nodes/layers/constant_cache.h"
#include "nodes/layers/full_precision.h"

namespace flowrun {
namespace {

// Slaney's scale is linear up to the knee, and then multiplies the frequency by 6.4 in 27 mels.
constexpr double knee_hz = 1000;
constexpr double knee_mel = 15;

double log_hz_per_mel() { return std::log(6.4) / 27; }

double hz_to_mel(double hz) {
  return hz < knee_hz ? hz * knee_mel / knee_hz
                      : knee_mel + (std::log(hz / knee_hz) / log_hz_per_mel());
}

Tensor mel_to_hz(const Tensor& mel) {
  return at::where(mel < knee_mel, mel * (knee_hz / knee_mel),
                   knee_hz * ((mel - knee_mel) * log_hz_per_mel()).exp());
}

Tensor band_edges(const MelSettings& settings) {
  const auto between_ends = [&](const auto& to_scale) {
    return at::linspace(to_scale(settings.min_hz), to_scale(settings.max_hz), settings.mels + 2,
                        at::kDouble);
  };
  if (!settings.htk) return mel_to_hz(between_ends(hz_to_mel));
  constexpr double corner_hz = 700;
  return corner_hz * between_ends([](double hz) { return std::log1p(hz / corner_hz); }).expm1();
}

Tensor make_mel_filters(const MelSettings& settings) {
  const Tensor edges = band_edges(settings).unsqueeze(1);
  const Tensor low = edges.narrow(0, 0, settings.mels);
  const Tensor peak = edges.narrow(0, 1, settings.mels);
  const Tensor high = edges.narrow(0, 2, settings.mels);
  const Tensor hz =
      at::arange((settings.n_fft / 2) + 1, at::kDouble) * settings.rate / settings.n_fft;
  const Tensor triangles = at::minimum((hz - low) / (peak - low), (high - hz) / (high - peak));
  return (settings.htk ? triangles : triangles * 2 / (high - low)).clamp_min(0).to(at::kFloat);
}

}  // namespace

Tensor mel_filters(const MelSettings& settings, at::Device device) {
  static ConstantCache<std::tuple<std::int64_t, std::int64_t, std::int64_t, double, double, bool>>
      cache;
  return cache.get({settings.rate, settings.n_fft, settings.mels, settings.min_hz, settings.max_hz,
                    settings.htk},
                   device, [&] { return make_mel_filters(settings); });
}

Tensor to_mel(const Tensor& spectrogram, const MelSettings& settings) {
  return precise_linear(spectrogram, mel_filters(settings, spectrogram.device()));
}

StftSettings MelScale::stft() const {
  const std::int64_t hop = window / 4;
  return {.n_fft = window, .hop = hop, .window = window, .padding = (window - hop) / 2};
}

MelSettings MelScale::filters(std::int64_t rate) const {
  return {.rate = rate, .n_fft = window, .mels = mels, .max_hz = static_cast<double>(rate) / 2};
}

Tensor log_mel_power(const Tensor& audio, std::int64_t rate, const MelScale& scale) {
  const Tensor power = spectral_power(short_time_spectrum(audio, scale.stft()));
  return to_mel(power, scale.filters(rate)).clamp_min(scale.floor).log10();
}

}  // namespace flowrun
