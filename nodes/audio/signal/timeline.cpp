#include "nodes/audio/signal/timeline.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace flowrun {

Timeline::Timeline(const std::vector<double>& durations, double chunk)
    : ends_(durations.size()),
      chunk_(chunk),
      reach_(chunk >= 2 ? std::floor(chunk / 2) : chunk / 2) {
  std::partial_sum(durations.begin(), durations.end(), ends_.begin());
}

std::int64_t Timeline::chunks() const {
  return ends_.empty() ? 0 : static_cast<std::int64_t>((ends_.back() / chunk_) + 1e-9);
}

Timeline::Place Timeline::place_of(std::int64_t chunk, double shift) const {
  double position = (static_cast<double>(chunk) * chunk_) + shift;
  const auto file = std::min(std::ranges::lower_bound(ends_, position + reach_), ends_.end() - 1);
  const double first = file == ends_.begin() ? 0 : *(file - 1);
  const double last = std::max(first, *file - chunk_);
  if (position > last) {
    position -= reach_;
  } else if (position < first) {
    position += reach_;
  }
  return {file - ends_.begin(), std::clamp(position, first, last) - first};
}

}  // namespace flowrun
