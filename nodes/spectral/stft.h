#pragma once

#include <cstdint>

#include "core/diagnostic.h"
#include "core/spec.h"
#include "runtime/value.h"

namespace flowrun {

/// What an option may give as an FFT or window length.
inline constexpr Range fft_length_range = between(4, 65536);

struct StftSettings {
  std::int64_t n_fft = 0;
  std::int64_t hop = 0;
  std::int64_t window = 0;   ///< The length of the periodic Hann window, centred in `n_fft`.
  std::int64_t padding = 0;  ///< Samples reflected at each end of the audio.
  bool normalized = false;   ///< Divides by the window's L2 norm.

  /// The fewest samples that can be transformed.
  [[nodiscard]] std::int64_t min_samples() const;
};

class AudioTooShort : public InputError {
 public:
  AudioTooShort(std::int64_t samples, std::int64_t min_samples);
};

/// [n_fft], cached.
Tensor stft_window(const StftSettings& settings, at::Device device);

/// [..., samples] to the one-sided complex spectrum [..., frames, bins], in float32.
Tensor short_time_spectrum(const Tensor& audio, const StftSettings& settings);

/// The same for padded audio. Each item has its own ends reflected, and its spectrum is zero past
/// its frames. Zeros fill up an item that is too short for one frame.
Value padded_spectrum(const Value& audio, const StftSettings& settings);

/// [batch, frames, n_fft] to [batch, samples].
Tensor overlap_add(const Tensor& frames, const StftSettings& settings);

/// [..., frames, bins] back to [..., samples], from after the settings' padding on. `counts`, if
/// given, is true for the frames that count, as [..., frames, 1].
Tensor inverse_spectrum(const Tensor& spectrum, const StftSettings& settings,
                        const Tensor& counts = {});

/// The squared magnitude of a complex spectrum.
Tensor spectral_power(const Tensor& spectrum);

}  // namespace flowrun
