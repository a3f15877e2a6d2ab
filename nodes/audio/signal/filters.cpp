#include "nodes/audio/signal/filters.h"

#include <ATen/ATen.h>

#include <bit>
#include <cmath>
#include <numbers>

#include "runtime/transfer.h"

namespace flowrun {

Tensor convolved(const Tensor& samples, const Tensor& response, std::int64_t delay) {
  const std::int64_t length = samples.size(1);
  // Later taps reach no sample of the result.
  const Tensor taps = response.slice(1, 0, delay + length);
  const auto size =
      static_cast<std::int64_t>(std::bit_ceil(static_cast<std::uint64_t>(length + taps.size(1))));
  return at::fft_irfft(at::fft_rfft(samples, size) * at::fft_rfft(taps, size), size)
      .narrow(1, delay, length);
}

Tensor low_passed(const Tensor& samples, double cutoff) {
  if (cutoff >= 0.5) return samples;
  // Kaiser's formulas for the window's shape and length.
  constexpr double attenuation_db = 80;
  constexpr double beta = 0.1102 * (attenuation_db - 8.7);
  const double transition = 2 * std::numbers::pi * 0.2 * cutoff;
  const auto half =
      static_cast<std::int64_t>(std::ceil((attenuation_db - 7.95) / 2.285 / transition / 2));
  const Tensor taps = at::sinc(2 * cutoff * at::arange(-half, half + 1, at::kDouble)) *
                      at::kaiser_window((2 * half) + 1, /*periodic=*/false, beta, at::kDouble);
  return convolved(
      samples, to_device((taps / taps.sum()).to(at::kFloat).unsqueeze(0), samples.device()), half);
}

}  // namespace flowrun
