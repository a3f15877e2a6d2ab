#include "nodes/kernels/loss/mel_error.h"

#include "nodes/kernels/loss/fft.h"
#include "nodes/kernels/simd_math.h"

namespace flowrun::kernels {
namespace {

using simd::Complex;
using simd::lanes;
using simd::Vec;

/// Works on a group of frames, one in each lane.
class MelFrames {
 public:
  MelFrames(const MelPlan& plan, float* scratch)
      : plan_(plan),
        bins_((plan.n_fft / 2) + 1),
        real_(reinterpret_cast<Complex*>(scratch)),
        fake_(real_ + bins_),
        fft_{.pairs = plan.n_fft / 2, .turns = plan.turns, .work = fake_ + bins_},
        slopes_(reinterpret_cast<Vec*>(fft_.work + bins_)) {}

  /// The error of `count` frames. Keeps what `add_gradient` needs.
  double compare(const float* real, const float* fake, std::int64_t count) {
    analyze(real, count, real_);
    analyze(fake, count, fake_);
    for (std::int64_t bin = 0; bin < bins_; ++bin) slopes_[bin] = Vec{};
    Vec errors = {};
    for (std::int64_t n = 0; n < plan_.band_count; ++n) errors += compare_band(plan_.bands[n]);
    return simd::sum(errors, count);
  }

  void add_gradient(float* gradient, std::int64_t count) {
    // The inverse transform counts each bin twice, as the derivative of a square does, but for the
    // two at the ends.
    slopes_[0] *= 2;
    slopes_[bins_ - 1] *= 2;
    for (std::int64_t bin = 0; bin < bins_; ++bin) fake_[bin] = fake_[bin] * slopes_[bin];
    fft_.backward(fake_);
    for (std::int64_t n = 0; n < fft_.pairs; ++n) {
      fft_.work[n].re *= plan_.window[2 * n];
      fft_.work[n].im *= -plan_.window[(2 * n) + 1];
    }
    const auto* const samples = reinterpret_cast<const float*>(fft_.work);
    // A few samples of all frames at a time, because those share their cache lines.
    simd::for_each_vector(plan_.n_fft, [&](std::int64_t first, std::int64_t size) {
      for (std::int64_t frame = 0; frame < count; ++frame) {
        float* const to = gradient + (frame * plan_.hop) + first;
        const Vec part = gather(samples + (first * lanes) + frame, lanes, size);
        simd::store(to, simd::load(to, size) + part, size);
      }
    });
  }

 private:
  /// The lanes from `count` on are zero.
  static Vec gather(const float* from, std::int64_t stride, std::int64_t count) {
    Vec values = {};
    if (count == lanes) {
#pragma GCC unroll 16
      for (std::int64_t lane = 0; lane < lanes; ++lane) values[lane] = from[lane * stride];
    } else {
      for (std::int64_t lane = 0; lane < count; ++lane) values[lane] = from[lane * stride];
    }
    return values;
  }

  void analyze(const float* signal, std::int64_t count, Complex* spectrum) {
    // Frames overlap, so most samples are those of a hop before, moved along by one frame.
    Vec* const samples = reinterpret_cast<Vec*>(spectrum);
    for (std::int64_t n = 0; n < plan_.hop; ++n) samples[n] = gather(signal + n, plan_.hop, count);
    const float* const last_frame = signal + ((count - 1) * plan_.hop);
    for (std::int64_t n = plan_.hop; n < plan_.n_fft; ++n) {
      const Vec moved = simd::load(reinterpret_cast<const float*>(samples + n - plan_.hop) + 1);
      samples[n] =
          lane_numbers() < static_cast<int>(count - 1) ? moved : simd::broadcast(last_frame[n]);
    }
    const float* const window = plan_.window;
    fft_.forward(
        [=](std::int64_t n) {
          return Complex{samples[2 * n] * window[2 * n],
                         samples[(2 * n) + 1] * window[(2 * n) + 1]};
        },
        spectrum);
  }

  static simd::IntVec lane_numbers() {
    simd::IntVec numbers = {};
#pragma GCC unroll 16
    for (int lane = 0; lane < lanes; ++lane) numbers[lane] = lane;
    return numbers;
  }

  static Vec band_power(const MelBand& band, const Complex* spectrum) {
    Vec power = {};
    for (std::int64_t n = 0; n < band.bins; ++n) {
      const Complex bin = spectrum[band.first_bin + n];
      power += ((bin.re * bin.re) + (bin.im * bin.im)) * band.weights[n];
    }
    return power;
  }

  Vec compare_band(const MelBand& band) {
    constexpr float log10_of_e = 0.434294482F;
    const Vec floor = simd::broadcast(plan_.floor);
    const Vec real = band_power(band, real_);
    const Vec fake = band_power(band, fake_);
    const Vec difference =
        simd::log10(fake < floor ? floor : fake) - simd::log10(real < floor ? floor : real);
    const Vec slope =
        fake < floor ? Vec{} : (simd::sign(difference) + (difference * 2)) * log10_of_e / fake;
    for (std::int64_t n = 0; n < band.bins; ++n)
      slopes_[band.first_bin + n] += slope * band.weights[n];
    return simd::abs(difference) + (difference * difference);
  }

  MelPlan plan_;
  std::int64_t bins_;
  Complex* real_;
  Complex* fake_;
  simd::RealFft fft_;
  Vec* slopes_;  ///< Of the error in each bin's power.
};

}  // namespace

template <>
double mel_error<simd::target>(const MelPlan& plan, const float* real, const float* fake,
                               float* gradient, float* scratch) {
  MelFrames frames(plan, scratch);
  double error = 0;
  for (std::int64_t first = 0; first < plan.frames; first += lanes) {
    const std::int64_t count = plan.frames - first < lanes ? plan.frames - first : lanes;
    const std::int64_t offset = first * plan.hop;
    error += frames.compare(real + offset, fake + offset, count);
    if (gradient != nullptr) frames.add_gradient(gradient + offset, count);
  }
  return error;
}

}  // namespace flowrun::kernels
