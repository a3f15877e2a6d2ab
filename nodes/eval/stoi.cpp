#include "nodes/eval/stoi.h"

#include <ATen/ATen.h>

#include <cmath>
#include <limits>

namespace flowrun {
namespace {

constexpr std::int64_t stoi_rate = 10'000;
constexpr std::int64_t stoi_frame = 256;
constexpr std::int64_t stoi_hop = stoi_frame / 2;
constexpr std::int64_t stoi_fft = 512;
constexpr std::int64_t frames_in_a_segment = 30;
constexpr double stoi_epsilon = std::numeric_limits<double>::epsilon();

/// Cuts a signal that comes in parts into overlapping windows along its last axis.
class Windows {
 public:
  /// A window is given only once `spare` more values follow it.
  Windows(std::int64_t size, std::int64_t hop, std::int64_t spare)
      : size_(size), hop_(hop), spare_(spare) {}

  /// [..., windows, size]; undefined if the part completes none.
  Tensor add(const Tensor& part) {
    kept_ = kept_.defined() ? at::cat({kept_, part}, -1) : part;
    const std::int64_t usable = kept_.size(-1) - spare_;
    if (usable < size_) return {};
    const Tensor windows = kept_.slice(-1, 0, usable).unfold(-1, size_, hop_);
    kept_ = kept_.slice(-1, windows.size(-2) * hop_);
    return windows;
  }

 private:
  std::int64_t size_;
  std::int64_t hop_;
  std::int64_t spare_;
  Tensor kept_;
};

/// As in the authors' code, no frame ends on the last sample.
Windows stoi_frames() { return {stoi_frame, stoi_hop, /*spare=*/1}; }

Tensor tapered(const Tensor& frames) {
  return frames * at::hann_window(stoi_frame + 2, /*periodic=*/false, at::kDouble).slice(0, 1, -1);
}

/// Calls `visit` with the frames [2, frames, stoi_frame] of one stretch after another.
void for_each_frames(const SignalPair& signals, const std::function<void(const Tensor&)>& visit) {
  Windows windows = stoi_frames();
  signals.for_each_stretch(30 * stoi_rate, [&](std::int64_t begin, std::int64_t end) {
    const Tensor frames = windows.add(signals.read(begin, end).squeeze(1).to(at::kDouble));
    if (frames.defined()) visit(tapered(frames));
  });
}

/// [2, bands, frames], for 15 third-octave bands from 150 Hz.
Tensor band_envelopes(const Tensor& frames) {
  const Tensor power = at::fft_rfft(tapered(frames), stoi_fft).abs().square();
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

/// Sums both measures over the segments of a signal without its silence.
class SegmentScores {
 public:
  void add(const Tensor& samples) {
    const Tensor frames = frames_.add(samples);
    const Tensor segments = frames.defined() ? segments_.add(band_envelopes(frames)) : Tensor();
    if (!segments.defined()) return;
    const Tensor clean = segments[0];
    const Tensor scaled =
        segments[1] * segment_norms(clean) / (segment_norms(segments[1]) + stoi_epsilon);
    // No band counts as worse than a signal-to-distortion ratio of -15 dB.
    const Tensor clipped = at::minimum(scaled, clean * (1 + std::pow(10, 15.0 / 20)));
    sums_.stoi += (standardized(clean) * standardized(clipped)).sum().item<double>() /
                  static_cast<double>(clean.size(0));
    const Tensor spectra = standardized(standardized(segments).transpose(1, 3));
    sums_.extended += (spectra[0] * spectra[1]).sum().item<double>() / frames_in_a_segment;
    count_ += static_cast<double>(clean.size(1));
  }

  [[nodiscard]] std::optional<Intelligibility> means() const {
    if (count_ == 0) return std::nullopt;
    return Intelligibility{sums_.stoi / count_, sums_.extended / count_};
  }

 private:
  Windows frames_ = stoi_frames();
  Windows segments_{frames_in_a_segment, 1, 0};
  Intelligibility sums_;
  double count_ = 0;
};

}  // namespace

std::optional<Intelligibility> intelligibility(const SignalPair& signals) {
  const SignalPair mono = signals.mono_at(stoi_rate);
  double loudest = 0;
  for_each_frames(mono, [&](const Tensor& frames) {
    loudest = std::max(loudest, frames[0].norm(2, 1).max().item<double>());
  });
  if (loudest == 0) return std::nullopt;

  // Both signals lose the frames in which the original is 40 dB below its loudest.
  SegmentScores scores;
  Tensor tail = at::zeros({2, stoi_hop}, at::kDouble);
  for_each_frames(mono, [&](const Tensor& frames) {
    const Tensor kept = (frames[0].norm(2, 1) > loudest / 100).nonzero().flatten();
    if (kept.numel() == 0) return;
    const std::vector<Tensor> halves = frames.index_select(1, kept).chunk(2, 2);
    const Tensor second = at::cat({tail, halves[1].flatten(1)}, 1);
    tail = second.slice(1, -stoi_hop);
    scores.add(halves[0].flatten(1) + second.slice(1, 0, -stoi_hop));
  });
  scores.add(tail);
  return scores.means();
}

}  // namespace flowrun
