#pragma once

#include <cstdint>

namespace flowrun {

/// Where in the data a step's batch begins.
struct DataPosition {
  std::int64_t step = 0;
  std::int64_t epoch = 0;
  std::int64_t slot = 0;
  std::int64_t first_index = 0;  ///< The `Item::index` of the epoch's slot 0.
};

}  // namespace flowrun
