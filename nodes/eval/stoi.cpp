#include "nodes/eval/stoi.h"

#include <ATen/ATen.h>

#include <cmath>
#include <limits>

#include "nodes/audio/signal/resampler.h"

namespace flowrun {
namespace {

constexpr std::int64_t stoi_rate = 10'000;
constexpr std::int64_t stoi_frame = 256;
constexpr std::int64_t stoi_hop = stoi_frame / 2;
constexpr std::int64_t stoi_fft = 512;
constexpr std::int64_t frames_in_a_segment = 30;
constexpr double stoi_epsilon = std::numeric_limits<double>::epsilon();

/// [2, samples] to [2, frames, stoi_frame]. As in the authors' code, no frame ends on the last
/// sample.
Tensor stoi_frames(const Tensor& signals) {
  const Tensor window =
      at::hann_window(stoi_frame + 2, /*periodic=*/false, at::kDouble).slice(0, 1, -1);
  return signals.slice(1, 0, -1).unfold(1, stoi_frame, stoi_hop) * window;
}

/// Drops from both signals the frames in which the first is 40 dB below its loudest.
Tensor without_silence(const Tensor& signals) {
  const Tensor frames = stoi_frames(signals);
  const Tensor levels = frames[0].norm(2, 1) + stoi_epsilon;
  const Tensor kept = frames.index_select(1, (levels > levels.max() / 100).nonzero().flatten());
  const std::vector<Tensor> halves = kept.chunk(2, 2);
  return at::constant_pad_nd(halves[0].flatten(1), {0, stoi_hop}) +
         at::constant_pad_nd(halves[1].flatten(1), {stoi_hop, 0});
}

/// [2, bands, frames], for 15 third-octave bands from 150 Hz.
Tensor band_envelopes(const Tensor& signals) {
  const Tensor power = at::fft_rfft(stoi_frames(signals), stoi_fft).abs().square();
  const auto bin_at = [](int sixths_of_an_octave) {
    return std::llround(150 * std::exp2(sixths_of_an_octave / 6.0) * stoi_fft / stoi_rate);
  };
  constexpr int count = 15;
  std::vector<Tensor> bands;
  bands.reserve(count);
  for (int band = 0; band < count; ++band)
    bands.push_back(power.slice(2, bin_at((2 * band) - 1), bin_at((2 * band) + 1)).sum(2).sqrt());
  return at::stack(bands, 1);
}

Tensor segment_norms(const Tensor& segments) { return segments.norm(2, -1, /*keepdim=*/true); }

Tensor standardized(const Tensor& segments) {
  const Tensor centred = segments - segments.mean(-1, /*keepdim=*/true);
  return centred / (segment_norms(centred) + stoi_epsilon);
}

}  // namespace

std::optional<double> stoi(const Tensor& real, const Tensor& fake, std::int64_t rate) {
  Tensor signals = at::stack({real.mean(0), fake.mean(0)}).to(at::kCPU, at::kFloat);
  if (rate != stoi_rate) {
    const std::int64_t length = ((signals.size(1) * stoi_rate) + rate - 1) / rate;
    signals = Resampler().convert(signals, static_cast<double>(rate), stoi_rate, length);
  }
  constexpr std::int64_t least_samples = (frames_in_a_segment + 1) * stoi_hop;
  if (signals.size(1) <= least_samples || !signals[0].any().item<bool>()) return std::nullopt;
  signals = without_silence(signals.to(at::kDouble));
  if (signals.size(1) <= least_samples) return std::nullopt;

  const Tensor segments = band_envelopes(signals).unfold(2, frames_in_a_segment, 1);
  const Tensor clean = segments[0];
  const Tensor scaled =
      segments[1] * segment_norms(clean) / (segment_norms(segments[1]) + stoi_epsilon);
  // No band counts as worse than a signal-to-distortion ratio of -15 dB.
  const Tensor clipped = at::minimum(scaled, clean * (1 + std::pow(10, 15.0 / 20)));
  return (standardized(clean) * standardized(clipped)).sum(-1).mean().item<double>();
}

}  // namespace flowrun
