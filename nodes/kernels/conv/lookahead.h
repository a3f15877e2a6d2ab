#pragma once

#include <algorithm>
#include <cstdint>

#include "nodes/kernels/conv/rows.h"

namespace flowrun::kernels::conv::inline FLOWRUN_SIMD {

/// Draws memory into the second-level cache a little at a time while products run, so that the
/// copies between them do not wait for it.
class Lookahead {
 public:
  /// Ignores what lies outside the image, and parts that it has no room for.
  void add(const Image& image, const RowPart& part) {
    const RowPart inside = part.within(0, image.row_length);
    if (inside.length() > 0 && part.row >= 0 && part.row < image.height)
      add(inside.start_in(image), inside.length());
  }

  void add(const float* begin, std::int64_t length) {
    if (count_ == capacity) return;
    ranges_[count_++] = {begin, begin + length};
    floats_ += length;
  }

  /// Sets the pace so that all ranges are in after this many multiply-adds of vectors.
  void spread_over(std::int64_t work) {
    pace_ = std::min((floats_ * scale / work) + 1, fastest_pace);
  }

  void advance(std::int64_t work) {
    due_ += work * pace_;
    for (; due_ > 0 && current_ < count_; ++current_) {
      Range& range = ranges_[current_];
      const float* at = range.begin;
      const float* end = at + std::min(range.end - at, (due_ + scale - 1) / scale);
      for (; at < end; at += cache_line) __builtin_prefetch(at, /*rw=*/0, /*locality=*/2);
      due_ -= (at - range.begin) * scale;
      range.begin = at;
      if (at < range.end) return;
    }
  }

 private:
  struct Range {
    const float* begin;
    const float* end;
  };
  static constexpr int capacity = 24;
  static constexpr std::int64_t scale = 1024;  ///< `pace_` and `due_` count floats times this.
  static constexpr std::int64_t fastest_pace = 3 * scale;

  Range ranges_[capacity];
  int count_ = 0;
  int current_ = 0;
  std::int64_t floats_ = 0;
  std::int64_t pace_ = 0;
  std::int64_t due_ = 0;
};

}  // namespace flowrun::kernels::conv::inline FLOWRUN_SIMD
