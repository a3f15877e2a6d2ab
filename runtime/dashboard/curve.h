#pragma once

#include <cstdint>
#include <vector>

namespace flowrun {

/// One metric over a run of any length, in bounded memory: neighbouring points merge as it grows.
class Curve {
 public:
  static constexpr std::size_t most_stretches = 400;

  /// Consecutive points. The extremes keep a spike visible.
  struct Stretch {
    double step = 0;  ///< The mean of its steps.
    double mean = 0;
    double min = 0;
    double max = 0;
    std::int64_t points = 1;
  };

  void add(std::int64_t step, double value);

  [[nodiscard]] const std::vector<Stretch>& stretches() const { return stretches_; }
  [[nodiscard]] double last() const { return last_; }

 private:
  std::vector<Stretch> stretches_;
  std::int64_t points_per_stretch_ = 1;
  double last_ = 0;
};

}  // namespace flowrun
