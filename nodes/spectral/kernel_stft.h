#pragma once

#include <cstdint>

#include "nodes/kernels/stft/spectrum.h"
#include "nodes/spectral/stft.h"

namespace flowrun {

/// The kernels need an FFT whose length is a power of two, and frames that leave no gaps.
bool kernels_take_stft(const StftSettings& settings);

/// For a signal that is already padded. It points into cached tensors.
kernels::StftPlan plan_stft(const StftSettings& settings, std::int64_t padded_samples);

/// Padded [items, samples] to complex [items, frames, bins], in the kernels where they take it.
Tensor spectrum_of_padded(const Tensor& padded, const StftSettings& settings);

}  // namespace flowrun
