#pragma once

#include <cstdint>
#include <vector>

namespace flowrun {

/// Recordings laid end to end and cut into chunks, each of which lies within one recording. All
/// times are in seconds.
class Timeline {
 public:
  struct Place {
    std::int64_t file = 0;
    double start = 0;
  };

  /// No duration may be shorter than the chunk.
  Timeline(const std::vector<double>& durations, double chunk);

  [[nodiscard]] std::int64_t chunks() const;
  /// Half a chunk, in whole seconds if that leaves any: how far a chunk may be shifted.
  [[nodiscard]] double reach() const { return reach_; }
  [[nodiscard]] Place place_of(std::int64_t chunk, double shift) const;

 private:
  std::vector<double> ends_;
  double chunk_;
  double reach_;
};

}  // namespace flowrun
