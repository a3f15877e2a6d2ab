#pragma once

#include <cstdint>

#include "nodes/spectral/stft.h"
#include "runtime/value.h"

namespace flowrun {

/// Triangular filters of equal area, evenly spaced on Slaney's mel scale.
struct MelSettings {
  std::int64_t rate = 0;
  std::int64_t n_fft = 0;
  std::int64_t mels = 0;
  double min_hz = 0;
  double max_hz = 0;
  bool htk = false;  ///< Filters of equal height on HTK's scale instead, as in torchaudio.
};

/// [mels, bins], cached. A filter that falls between two bins is all zeros.
Tensor mel_filters(const MelSettings& settings, at::Device device);

/// Magnitudes or powers [..., frames, bins] to [..., frames, mels].
Tensor to_mel(const Tensor& spectrogram, const MelSettings& settings);

/// One resolution of a multi-scale comparison: the hop is a quarter of the window, and the filters
/// cover the whole band.
struct MelScale {
  std::int64_t window = 0;
  std::int64_t mels = 0;
  double floor = 0;  ///< The least power.

  [[nodiscard]] StftSettings stft() const;
  [[nodiscard]] MelSettings filters(std::int64_t rate) const;
};

/// [..., samples] to the log10 of the mel power, [..., frames, mels].
Tensor log_mel_power(const Tensor& audio, std::int64_t rate, const MelScale& scale);

}  // namespace flowrun
