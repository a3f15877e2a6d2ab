#pragma once

#include <cstdint>
#include <vector>

#include "nodes/spectral/mel.h"
#include "runtime/value.h"

// Each metric compares [batch, channels, samples] and gives float32 [batch]. It leaves out what
// lies past `AudioInfo::lengths`.
namespace flowrun {

/// The scale-invariant signal-to-noise ratio in dB, of each channel without its mean, averaged over
/// the channels. It lies within 80 dB of zero: a silent `fake` gets -80, and a silent `real`, for
/// which the ratio has no meaning, gets 0.
Tensor si_snr(const Tensor& real, const Tensor& fake, const AudioInfo& audio);

/// The same from sums over the samples without their means, [..., channels].
Tensor si_snr_of_sums(const Tensor& real_energy, const Tensor& fake_energy, const Tensor& products);

inline constexpr double least_stft_power = 1e-7;

/// The mean absolute difference in log10 mel power, averaged over the scales. Zeros fill up an item
/// that is too short for the longest window.
Tensor mel_distance(const Tensor& real, const Tensor& fake, const AudioInfo& audio,
                    const std::vector<MelScale>& scales);

/// The spectral convergence plus the mean absolute difference in natural log magnitude, averaged
/// over the windows. Zeros fill up an item that is too short for the longest.
Tensor stft_distance(const Tensor& real, const Tensor& fake, const AudioInfo& audio,
                     const std::vector<std::int64_t>& windows);

}  // namespace flowrun
