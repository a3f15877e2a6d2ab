#pragma once

#include <cstdint>

#include "nodes/kernels/stft/spectrum.h"

namespace flowrun::kernels {

/// The weights of a mel filter that are not zero.
struct MelBand {
  std::int64_t first_bin;
  std::int64_t bins;
  const float* weights;
};

/// One scale of the mel loss.
struct MelPlan {
  StftPlan stft;
  const MelBand* bands;
  std::int64_t band_count;
  float floor;

  [[nodiscard]] constexpr std::int64_t scratch_size() const { return stft.room_for(4); }
};

/// The sum of |d| + d^2 over frames and bands, where d is the difference in log10 mel power between
/// two padded signals. Adds its gradient at `fake` to `gradient`, unless that is null. `scratch`
/// is aligned to 64 bytes.
template <InstructionSet>
double mel_error(const MelPlan& plan, const float* real, const float* fake, float* gradient,
                 float* scratch);

}  // namespace flowrun::kernels
