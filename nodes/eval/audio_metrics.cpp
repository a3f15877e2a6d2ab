#include "nodes/eval/audio_metrics.h"

#include <ATen/ATen.h>
#include <fmt/format.h>

#include <algorithm>

#include "core/diagnostic.h"
#include "nodes/layers/padding.h"
#include "nodes/spectral/mel_scales.h"

namespace flowrun {
namespace {

/// Applies `metric`, which scores a batch without padding, to the valid part of each item.
template <class Metric>
Tensor score_valid_parts(const Tensor& real, const Tensor& fake, const AudioInfo& audio,
                         const Metric& metric) {
  if (real.dim() != 3) {
    throw InputError(fmt::format(
        "the metric takes [batch, channels, samples], but got {}; wire it to the audio of a batch",
        Value(real).describe()));
  }
  if (audio.lengths.empty()) return metric(real, fake);
  std::vector<Tensor> scores;
  for (std::int64_t item = 0; item < real.size(0); ++item) {
    const auto valid = [&](const Tensor& batch) {
      return batch.narrow(0, item, 1).slice(-1, 0, audio.lengths.at(item));
    };
    scores.push_back(metric(valid(real), valid(fake)));
  }
  return at::cat(scores);
}

Tensor without_mean(const Tensor& audio) {
  const Tensor precise = audio.to(at::kDouble);
  return precise - precise.mean(-1, /*keepdim=*/true);
}

Tensor unpadded_si_snr(const Tensor& real, const Tensor& fake) {
  const Tensor target = without_mean(real);
  const Tensor estimate = without_mean(fake);
  return si_snr_of_sums(target.square().sum(-1), estimate.square().sum(-1),
                        (target * estimate).sum(-1));
}

}  // namespace

Tensor si_snr_of_sums(const Tensor& real_energy, const Tensor& fake_energy,
                      const Tensor& products) {
  constexpr double least_share = 1e-8;
  // The share of the estimate's energy that lies along the target; the rest is noise.
  const Tensor signal = products.square() / (real_energy * fake_energy).clamp_min(1e-200);
  const Tensor decibels = 10 * ((signal + least_share) / (1 - signal + least_share)).log10();
  return decibels.masked_fill(real_energy == 0, 0).mean(-1).to(at::kFloat);
}

Tensor si_snr(const Tensor& real, const Tensor& fake, const AudioInfo& audio) {
  return score_valid_parts(real, fake, audio, unpadded_si_snr);
}

Tensor mel_distance(const Tensor& real, const Tensor& fake, const AudioInfo& audio,
                    const std::vector<MelScale>& scales) {
  return score_valid_parts(real, fake, audio, [&](const Tensor& target, const Tensor& estimate) {
    const Padding fill{.right = std::max<std::int64_t>(0, min_samples(scales) - target.size(-1))};
    std::vector<Tensor> distances;
    for (const MelScale& scale : scales) {
      const Tensor difference = log_mel_power(pad_ends(estimate, fill), audio.rate, scale) -
                                log_mel_power(pad_ends(target, fill), audio.rate, scale);
      distances.push_back(difference.abs().flatten(1).mean(1));
    }
    return at::stack(distances).mean(0);
  });
}

Tensor stft_distance(const Tensor& real, const Tensor& fake, const AudioInfo& audio,
                     const std::vector<std::int64_t>& windows) {
  return score_valid_parts(real, fake, audio, [&](const Tensor& target, const Tensor& estimate) {
    const Padding fill{.right =
                           std::max<std::int64_t>(0, std::ranges::max(windows) - target.size(-1))};
    std::vector<Tensor> distances;
    for (const std::int64_t window : windows) {
      const StftSettings stft{
          .n_fft = window, .hop = window / 4, .window = window, .padding = window / 2};
      const auto magnitudes = [&](const Tensor& signal) {
        const Tensor power = spectral_power(short_time_spectrum(pad_ends(signal, fill), stft));
        return power.clamp_min(least_stft_power).sqrt().flatten(1);
      };
      const Tensor ours = magnitudes(estimate);
      const Tensor theirs = magnitudes(target);
      const Tensor convergence =
          at::linalg_vector_norm(ours - theirs, 2, {1}) / at::linalg_vector_norm(theirs, 2, {1});
      distances.push_back(convergence + (ours / theirs).log().abs().mean(1));
    }
    return at::stack(distances).mean(0);
  });
}

}  // namespace flowrun
