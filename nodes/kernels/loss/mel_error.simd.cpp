#include "nodes/kernels/loss/mel_error.h"

#include "nodes/kernels/simd_math.h"
#include "nodes/kernels/stft/frame_group.h"

namespace flowrun::kernels {
namespace {

using simd::Complex;
using simd::Vec;

/// Of a group of frames.
struct MelSpectra {
  Complex* real;
  Complex* fake;
  Vec* slopes;  ///< Of the error, in the power of each of the fake's bins.
};

Vec band_power(const MelBand& band, const Complex* spectrum) {
  Vec power = {};
  for (std::int64_t n = 0; n < band.bins; ++n) {
    const Complex bin = spectrum[band.first_bin + n];
    power += ((bin.re * bin.re) + (bin.im * bin.im)) * band.weights[n];
  }
  return power;
}

/// Returns the band's error, and adds to the slopes.
Vec compare_band(const MelBand& band, Vec floor, const MelSpectra& spectra) {
  constexpr float log10_of_e = 0.434294482F;
  const Vec real = band_power(band, spectra.real);
  const Vec fake = band_power(band, spectra.fake);
  const Vec difference =
      simd::log10(fake < floor ? floor : fake) - simd::log10(real < floor ? floor : real);
  const Vec slope =
      fake < floor ? Vec{} : (simd::sign(difference) + (difference * 2)) * log10_of_e / fake;
  Vec* const slopes = spectra.slopes + band.first_bin;
  for (std::int64_t n = 0; n < band.bins; ++n) slopes[n] += slope * band.weights[n];
  return simd::abs(difference) + (difference * difference);
}

}  // namespace

template <>
double mel_error<simd::target>(const MelPlan& plan, const float* real, const float* fake,
                               float* gradient, float* scratch) {
  const std::int64_t bins = plan.stft.bins();
  auto* const work = reinterpret_cast<Complex*>(scratch);
  const MelSpectra spectra{.real = work + bins,
                           .fake = work + (2 * bins),
                           .slopes = reinterpret_cast<Vec*>(work + (3 * bins))};
  double error = 0;
  for (std::int64_t first = 0; first < plan.stft.frames; first += simd::lanes) {
    const simd::FrameGroup group(plan.stft, first, work);
    group.analyze(real, spectra.real);
    group.analyze(fake, spectra.fake);
    for (std::int64_t bin = 0; bin < bins; ++bin) spectra.slopes[bin] = Vec{};
    Vec errors = {};
    for (std::int64_t n = 0; n < plan.band_count; ++n)
      errors += compare_band(plan.bands[n], simd::broadcast(plan.floor), spectra);
    error += simd::sum(errors, group.count);
    if (gradient == nullptr) continue;
    for (std::int64_t bin = 0; bin < bins; ++bin)
      spectra.fake[bin] = spectra.fake[bin] * spectra.slopes[bin];
    group.add_gradient(spectra.fake, gradient);
  }
  return error;
}

}  // namespace flowrun::kernels
