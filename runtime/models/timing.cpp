#include "runtime/timing.h"

#include <algorithm>
#include <numeric>

namespace flowrun {

Timing Timing::window(std::int64_t span, std::int64_t stride, std::int64_t left) {
  return {.stride = stride,
          .past = static_cast<double>(left),
          .future = static_cast<double>(span - left - stride)};
}

Timing Timing::then(const Timing& next) const {
  constexpr std::int64_t longest_period = std::int64_t{1} << 24;
  const std::int64_t between = std::lcm(upsampling, next.stride);
  const double scale = static_cast<double>(stride) / static_cast<double>(upsampling);
  const Timing both{.stride = stride * (between / upsampling),
                    .upsampling = next.upsampling * (between / next.stride),
                    .past = past + (next.past * scale),
                    .future = future + (next.future * scale),
                    .mirrors = waits_at_start() || next.waits_at_start()};
  return std::max(both.stride, both.upsampling) > longest_period ? global() : both;
}

Timing Timing::beside(const Timing& other) const {
  const std::int64_t period = std::lcm(stride, other.stride);
  return {.stride = period,
          .upsampling = upsampling * (period / stride),
          .past = std::max(past, other.past),
          .future = std::max(future, other.future),
          .mirrors = waits_at_start() || other.waits_at_start()};
}

double Timing::lookahead() const {
  // Sums of fractions may fall just short of a whole number.
  return std::floor(std::max(future, 0.0) + 1e-9);
}

}  // namespace flowrun
