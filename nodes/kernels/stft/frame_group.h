#pragma once

#include <cstdint>

#include "nodes/kernels/simd.h"
#include "nodes/kernels/stft/fft.h"
#include "nodes/kernels/stft/spectrum.h"

// For *.simd.cpp files alone.
namespace flowrun::kernels::simd::inline FLOWRUN_SIMD {

/// The lanes from `count` on are zero.
inline Vec gather(const float* from, std::int64_t stride, std::int64_t count) {
  if (count < lanes) {
    float some[lanes] = {};
    for (std::int64_t lane = 0; lane < count; ++lane) some[lane] = from[lane * stride];
    return load(some);
  }
  Vec values = {};
#pragma GCC unroll 16
  for (std::int64_t lane = 0; lane < lanes; ++lane) values[lane] = from[lane * stride];
  return values;
}

/// Frames that follow each other, one in each of the first `count` lanes.
struct FrameGroup {
  /// The group that starts at frame `first`. `work` has room for one spectrum.
  FrameGroup(const StftPlan& plan, std::int64_t first, Complex* work)
      : count(plan.frames - first < lanes ? plan.frames - first : lanes),
        hop(plan.hop),
        start(first * plan.hop),
        window(plan.window),
        fft{.pairs = plan.n_fft / 2, .turns = plan.turns, .work = work} {}

  void analyze(const float* signal, Complex* spectrum) const {
    Vec* const samples = reinterpret_cast<Vec*>(spectrum);
    for (std::int64_t n = 0; n < hop; ++n) samples[n] = gather(signal + start + n, hop, count);
    // Frames overlap, so the other samples are those of a hop before, moved along by one frame.
    const float* const last_frame = signal + start + ((count - 1) * hop);
    IntVec has_next = {};
    for (std::int64_t lane = 0; lane < count - 1; ++lane) has_next[lane] = 1;
    for (std::int64_t n = hop; n < 2 * fft.pairs; ++n) {
      const Vec moved = load(reinterpret_cast<const float*>(samples + n - hop) + 1);
      samples[n] = has_next != 0 ? moved : broadcast(last_frame[n]);
    }
    fft.forward(
        [samples, weights = window](std::int64_t n) {
          return Complex{samples[2 * n] * weights[2 * n],
                         samples[(2 * n) + 1] * weights[(2 * n) + 1]};
        },
        spectrum);
  }

  /// Adds to the gradient of the signal. `halved` is half that of the spectrum, and is spoiled.
  void add_gradient(Complex* halved, float* gradient) const {
    // The inverse transform counts each bin twice, but for the two at the ends, which are real.
    halved[0] = {halved[0].re * 2, Vec{}};
    halved[fft.pairs] = {halved[fft.pairs].re * 2, Vec{}};
    fft.backward(halved);
    for (std::int64_t n = 0; n < fft.pairs; ++n) {
      fft.work[n].re *= window[2 * n];
      fft.work[n].im *= -window[(2 * n) + 1];
    }
    for_each_run(fft.work, 2 * fft.pairs,
                 [&](std::int64_t frame, std::int64_t first, Vec run, std::int64_t size) {
                   float* const to = gradient + start + (frame * hop) + first;
                   store(to, load(to, size) + run, size);
                 });
  }

  /// Turns `length` vectors from across the frames to along them, and calls
  /// `visit(frame, first, run, size)` for each run of one frame's floats.
  template <typename Visit>
  void for_each_run(const Complex* values, std::int64_t length, const Visit& visit) const {
    const auto* const floats = reinterpret_cast<const float*>(values);
    for_each_vector(length, [&](std::int64_t first, std::int64_t size) {
      for (std::int64_t frame = 0; frame < count; ++frame) {
        visit(frame, first, gather(floats + (first * lanes) + frame, lanes, size), size);
      }
    });
  }

  std::int64_t count;
  std::int64_t hop;
  std::int64_t start;  ///< The first frame's first sample.
  const float* window;
  RealFft fft;
};

}  // namespace flowrun::kernels::simd::inline FLOWRUN_SIMD
