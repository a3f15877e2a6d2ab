#pragma once

#include <cstdint>

#include "nodes/kernels/instruction_set.h"

namespace flowrun::kernels {

/// The weights of a mel filter that are not zero.
struct MelBand {
  std::int64_t first_bin;
  std::int64_t bins;
  const float* weights;
};

/// One scale of the mel loss.
struct MelPlan {
  std::int64_t n_fft;  ///< A power of two.
  std::int64_t hop;
  std::int64_t frames;
  const float* window;
  const float* turns;  ///< e^(-2 pi i k / n_fft) for each bin k, as pairs of floats.
  const MelBand* bands;
  std::int64_t band_count;
  float floor;

  /// In floats: three arrays of complex vectors and one of real ones.
  [[nodiscard]] constexpr std::int64_t scratch_size() const {
    return 7 * ((n_fft / 2) + 1) * lanes_of(InstructionSet::avx512);
  }
};

/// The sum of |d| + d^2 over frames and bands, where d is the difference in log10 mel power between
/// two padded signals. Adds its gradient at `fake` to `gradient`, unless that is null. `scratch`
/// is aligned to 64 bytes.
template <InstructionSet>
double mel_error(const MelPlan& plan, const float* real, const float* fake, float* gradient,
                 float* scratch);

}  // namespace flowrun::kernels
