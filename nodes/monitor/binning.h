#pragma once

#include <cstdint>

#include "runtime/summary.h"
#include "runtime/value.h"

namespace flowrun {

/// Counts the finite values in `bins` bins of equal width. A tensor of whole numbers gets a bin for
/// each number instead, unless that takes more than 4096.
Histogram bin_values(const Tensor& values, std::int64_t bins);

}  // namespace flowrun
