#pragma once

#include <cstdint>

#include "nodes/kernels/instruction_set.h"

// The short-time spectrum of one padded signal: [frames][bins] pairs of floats. Scratch memory is
// aligned to 64 bytes.
namespace flowrun::kernels {

struct StftPlan {
  std::int64_t n_fft;  ///< A power of two.
  std::int64_t hop;    ///< At most `n_fft`.
  std::int64_t frames;
  const float* window;
  const float* turns;  ///< e^(-2 pi i k / n_fft) for each bin k, as pairs of floats.

  [[nodiscard]] constexpr std::int64_t bins() const { return (n_fft / 2) + 1; }
  /// The floats in so many spectra of a group of frames.
  [[nodiscard]] constexpr std::int64_t room_for(std::int64_t spectra) const {
    return spectra * 2 * bins() * lanes_of(InstructionSet::avx512);
  }
  [[nodiscard]] constexpr std::int64_t scratch_size() const { return room_for(2); }
};

template <InstructionSet>
void stft_forward(const StftPlan& plan, const float* signal, float* spectrum, float* scratch);

/// Adds to the signal's gradient.
template <InstructionSet>
void stft_backward(const StftPlan& plan, const float* spectrum_gradient, float* signal_gradient,
                   float* scratch);

}  // namespace flowrun::kernels
