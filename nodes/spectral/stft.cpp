#include "nodes/spectral/stft.h"

#include <ATen/ATen.h>
#include <fmt/format.h>

#include <algorithm>
#include <tuple>
#include <vector>

#include "nodes/layers/constant_cache.h"
#include "nodes/layers/full_precision.h"
#include "nodes/layers/padding.h"
#include "nodes/spectral/kernel_stft.h"

namespace flowrun {

Tensor stft_window(const StftSettings& settings, at::Device device) {
  static ConstantCache<std::tuple<std::int64_t, std::int64_t, bool>> cache;
  return cache.get({settings.n_fft, settings.window, settings.normalized}, device, [&] {
    Tensor window = at::hann_window(settings.window, /*periodic=*/true, at::kDouble);
    if (settings.normalized) window /= window.norm();
    const std::int64_t spare = settings.n_fft - settings.window;
    return at::constant_pad_nd(window, {spare / 2, spare - (spare / 2)}).to(at::kFloat);
  });
}

std::int64_t StftSettings::min_samples() const {
  return std::max(n_fft - (2 * padding), padding + 1);
}

AudioTooShort::AudioTooShort(std::int64_t samples, std::int64_t min_samples)
    : InputError(fmt::format("the audio has {} samples, but the spectrogram needs at least {}; use "
                             "longer audio or shorter windows",
                             samples, min_samples)) {}

Tensor short_time_spectrum(const Tensor& audio, const StftSettings& settings) {
  const std::int64_t samples = audio.size(-1);
  if (samples < settings.min_samples()) throw AudioTooShort(samples, settings.min_samples());
  const FullPrecision full_precision;
  const Tensor padded = pad_ends(
      audio.to(at::kFloat).reshape({-1, samples}),
      {.left = settings.padding, .right = settings.padding, .mode = Padding::Mode::reflect});
  std::vector<std::int64_t> shape = audio.sizes().vec();
  const Tensor spectrum = spectrum_of_padded(padded, settings);
  shape.back() = spectrum.size(1);
  shape.push_back(spectrum.size(2));
  return spectrum.reshape(shape);
}

Value padded_spectrum(const Value& audio, const StftSettings& settings) {
  const Tensor samples = audio.tensor();
  const std::int64_t time = samples.dim() - 1;
  if (!audio.padded()) return short_time_spectrum(samples, settings);
  if (audio.lengths().axis() != time)
    throw InputError("the last axis must be time; transpose the input");
  if (samples.size(time) < settings.min_samples())
    throw AudioTooShort(samples.size(time), settings.min_samples());
  const Lengths lengths(audio.lengths().ends().clamp_min(settings.min_samples()), time);
  const Tensor last = lengths.ends_beside(samples) - 1;
  const Tensor places =
      at::arange(-settings.padding, samples.size(time) + settings.padding, last.options());
  const Tensor reflected =
      lengths.gathered(audio.lengths().filled(samples), last - (last - places.abs()).abs());
  StftSettings unpadded = settings;
  unpadded.padding = 0;
  const Lengths frames(
      lengths.windowed(settings.n_fft, settings.hop, settings.padding).ends().unsqueeze(-1), time);
  return Value(frames.filled(short_time_spectrum(reflected, unpadded))).with_lengths(frames);
}

Tensor overlap_add(const Tensor& frames, const StftSettings& settings) {
  const std::int64_t samples = ((frames.size(1) - 1) * settings.hop) + settings.n_fft;
  return at::unfold_backward(frames, {frames.size(0), samples}, 1, settings.n_fft, settings.hop);
}

Tensor inverse_spectrum(const Tensor& spectrum, const StftSettings& settings,
                        const Tensor& counts) {
  const FullPrecision full_precision;
  const std::int64_t frames = spectrum.size(-2);
  const Tensor window = stft_window(settings, spectrum.device());
  const Tensor windowed =
      at::fft_irfft(spectrum, settings.n_fft) * (counts.defined() ? window * counts : window);
  const Tensor squares = counts.defined() ? (window.square() * counts).expand_as(windowed)
                                          : window.square().expand({frames, -1});
  const auto added = [&](const Tensor& parts) {
    return overlap_add(parts.reshape({-1, frames, settings.n_fft}), settings);
  };
  const Tensor audio =
      (added(windowed) / added(squares).clamp_min(1e-11)).slice(1, settings.padding);
  std::vector<std::int64_t> shape = spectrum.sizes().slice(0, spectrum.dim() - 1).vec();
  shape.back() = audio.size(1);
  return audio.reshape(shape);
}

Tensor spectral_power(const Tensor& spectrum) {
  const std::vector<Tensor> squares = at::view_as_real(spectrum).square().unbind(-1);
  return squares[0] + squares[1];
}

}  // namespace flowrun
