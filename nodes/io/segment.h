#pragma once

#include <cmath>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace flowrun {

/// A part of a recording. Its path is the file's, followed by a mark such as "#t=1.5,4".
struct Segment {
  double start = 0;  ///< In seconds, as is the end.
  double end = INFINITY;
  std::optional<std::int64_t> channel = {};  ///< From 0.

  [[nodiscard]] std::string mark() const;
  [[nodiscard]] bool overlaps(const Segment& other) const {
    return start < other.end && other.start < end;
  }
};

/// Nothing unless the whole text is such a mark.
std::optional<Segment> parse_segment_mark(std::string_view mark);

struct SegmentPath {
  std::string file;
  std::optional<Segment> segment = {};
};

SegmentPath split_segment_path(const std::string& path);

}  // namespace flowrun
