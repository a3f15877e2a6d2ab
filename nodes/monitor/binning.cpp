#include "nodes/monitor/binning.h"

#include <ATen/ATen.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <span>

namespace flowrun {

Histogram bin_values(const Tensor& values, std::int64_t bins) {
  constexpr double most_whole_numbers = 4096;
  constexpr double infinity = std::numeric_limits<double>::infinity();
  const Tensor dense = values.to(at::kCPU, at::kDouble).contiguous();
  const std::span<const double> numbers(dense.data_ptr<double>(), dense.numel());

  Histogram histogram{.min = infinity, .max = -infinity};
  for (const double number : numbers) {
    if (!std::isfinite(number)) continue;
    histogram.min = std::min(histogram.min, number);
    histogram.max = std::max(histogram.max, number);
    histogram.sum += number;
    histogram.squares += number * number;
  }
  if (histogram.min > histogram.max) return {.edges = {0, 1}, .counts = {0}};

  double from = histogram.min;
  double span = histogram.max - histogram.min;
  if (span == 0 || (!values.is_floating_point() && span < most_whole_numbers)) {
    from -= 0.5;
    span += 1;
    bins = std::llround(span);
  }
  const double width = span / static_cast<double>(bins);
  for (std::int64_t edge = 0; edge <= bins; ++edge) {
    histogram.edges.push_back(from + (width * static_cast<double>(edge)));
  }
  histogram.counts.resize(bins);
  const auto last_bin = static_cast<double>(bins - 1);
  for (const double number : numbers) {
    if (!std::isfinite(number)) continue;
    // In this order, min also turns the NaN of a span that overflowed into a bin.
    ++histogram.counts[static_cast<std::size_t>(std::min(last_bin, (number - from) / width))];
  }
  return histogram;
}

}  // namespace flowrun
