#pragma once

#include <cstdint>
#include <vector>

namespace flowrun::kernels::conv {

/// A way to filter a group of neighbouring tiles with fewer products than a direct sum takes
/// (Winograd, 1980): outputs = to_outputs * ((kernel_to_points * taps) . (to_points * inputs)).
struct Scheme {
  static constexpr std::int64_t most_taps = 11;
  static constexpr std::int64_t most_real_inputs = 8;

  std::int64_t taps = 0;
  std::int64_t outputs = 0;
  std::int64_t inputs = 0;  ///< outputs + taps - 1
  std::int64_t points = 0;
  std::vector<float> to_points;         ///< [points][inputs]
  std::vector<float> kernel_to_points;  ///< [points][taps]
  std::vector<float> to_outputs;        ///< [outputs][points]
};

/// With one output, it is the plain sum. It may have `most_real_inputs`, or else `most_outputs`.
const Scheme& scheme_for(std::int64_t taps, std::int64_t outputs);

/// Of the scheme with the fewest products that still rounds little.
std::int64_t most_outputs(std::int64_t taps);

}  // namespace flowrun::kernels::conv
