#include "runtime/dashboard/curve.h"

#include <algorithm>
#include <cmath>

namespace flowrun {
namespace {

Curve::Stretch joined(const Curve::Stretch& a, const Curve::Stretch& b) {
  const std::int64_t points = a.points + b.points;
  const double share = static_cast<double>(b.points) / static_cast<double>(points);
  return {.step = std::lerp(a.step, b.step, share),
          .mean = std::lerp(a.mean, b.mean, share),
          .min = std::min(a.min, b.min),
          .max = std::max(a.max, b.max),
          .points = points};
}

}  // namespace

void Curve::add(std::int64_t step, double value) {
  last_ = value;
  const Stretch point{static_cast<double>(step), value, value, value};
  if (!stretches_.empty() && stretches_.back().points < points_per_stretch_) {
    stretches_.back() = joined(stretches_.back(), point);
    return;
  }
  if (stretches_.size() == most_stretches) {
    for (std::size_t i = 0; i < most_stretches / 2; ++i) {
      stretches_[i] = joined(stretches_[2 * i], stretches_[(2 * i) + 1]);
    }
    stretches_.resize(most_stretches / 2);
    points_per_stretch_ *= 2;
  }
  stretches_.push_back(point);
}

}  // namespace flowrun
