#pragma once

#include <cstdint>

#include "runtime/values/draws.h"

namespace flowrun::draws {

/// Writes `count` blocks of a row, from the block `first` on, with the CPU's widest vectors.
void draw_blocks(const Distribution& from, std::uint64_t key, std::uint64_t row,
                 std::uint64_t first, std::int64_t count, float* elements);

}  // namespace flowrun::draws
