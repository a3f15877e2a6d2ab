#include "nodes/kernels/stft/spectrum.h"

#include "nodes/kernels/stft/frame_group.h"

namespace flowrun::kernels {

template <>
void stft_forward<simd::target>(const StftPlan& plan, const float* signal, float* spectrum,
                                float* scratch) {
  const std::int64_t row = 2 * plan.bins();
  auto* const bins = reinterpret_cast<simd::Complex*>(scratch);
  for (std::int64_t first = 0; first < plan.frames; first += simd::lanes) {
    const simd::FrameGroup group(plan, first, bins + plan.bins());
    group.analyze(signal, bins);
    group.for_each_run(bins, row,
                       [=](std::int64_t frame, std::int64_t at, simd::Vec run, std::int64_t size) {
                         simd::store(spectrum + ((first + frame) * row) + at, run, size);
                       });
  }
}

template <>
void stft_backward<simd::target>(const StftPlan& plan, const float* spectrum_gradient,
                                 float* signal_gradient, float* scratch) {
  const std::int64_t row = 2 * plan.bins();
  auto* const bins = reinterpret_cast<simd::Complex*>(scratch);
  for (std::int64_t first = 0; first < plan.frames; first += simd::lanes) {
    const simd::FrameGroup group(plan, first, bins + plan.bins());
    for (std::int64_t at = 0; at < row; ++at) {
      simd::store(scratch + (at * simd::lanes),
                  simd::gather(spectrum_gradient + (first * row) + at, row, group.count) * 0.5F);
    }
    group.add_gradient(bins, signal_gradient);
  }
}

}  // namespace flowrun::kernels
