#pragma once

#include <cstdint>

#include "nodes/kernels/instruction_set.h"

namespace flowrun::kernels::matrix {

/// Where squares - 2 * products is least: the first place on a tie, with NaN below all numbers.
/// `size` is a number of whole vectors.
template <InstructionSet>
std::int64_t nearest_index(const float* squares, const float* products, std::int64_t size);

}  // namespace flowrun::kernels::matrix
