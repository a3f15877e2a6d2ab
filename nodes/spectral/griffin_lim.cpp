#include "nodes/spectral/griffin_lim.h"

#include <ATen/ATen.h>

#include <numbers>

namespace flowrun {

Tensor from_mel(const Tensor& bands, const MelSettings& settings) {
  constexpr int rounds = 50;
  const Tensor filters = mel_filters(settings, bands.device());
  const Tensor coverage = filters.sum(0).clamp_min(1e-12);
  // Multiplicative updates keep the magnitudes positive, and weigh quiet bands like loud ones.
  Tensor magnitudes = at::matmul(bands, filters);
  for (int round = 0; round < rounds; ++round) {
    const Tensor shortfall = bands / to_mel(magnitudes, settings).clamp_min(1e-20);
    magnitudes = magnitudes * at::matmul(shortfall, filters) / coverage;
  }
  return magnitudes;
}

Tensor griffin_lim(const Tensor& magnitudes, const StftSettings& settings, std::int64_t iterations,
                   Random& random) {
  constexpr double momentum = 0.99;
  const Tensor window = stft_window(settings, magnitudes.device());
  const Tensor weight =
      overlap_add(window.square().expand({1, magnitudes.size(1), -1}), settings).clamp_min(1e-3);
  const auto audio_with = [&](const Tensor& phasors) {
    const Tensor frames = at::fft_irfft(magnitudes * phasors.sgn(), settings.n_fft);
    return overlap_add(frames * window, settings) / weight;
  };
  const Tensor angles =
      random.uniform(magnitudes.sizes(), 0, 2 * std::numbers::pi, magnitudes.device());
  Tensor before = at::polar(magnitudes, angles);
  Tensor audio = audio_with(before);
  StftSettings unpadded = settings;
  unpadded.padding = 0;
  for (std::int64_t iteration = 0; iteration < iterations; ++iteration) {
    const Tensor spectrum = short_time_spectrum(audio, unpadded);
    audio = audio_with(spectrum + (momentum * (spectrum - before)));
    before = spectrum;
  }
  return audio.slice(1, settings.padding, audio.size(1) - settings.padding);
}

}  // namespace flowrun
