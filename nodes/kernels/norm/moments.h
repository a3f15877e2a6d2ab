#pragma once

#include <cstdint>

#include "nodes/kernels/instruction_set.h"

namespace flowrun::kernels {

struct Moments {
  double mean = 0;
  double squares = 0;  ///< The sum of the squared distances from the mean.
};

/// Lanes add in float32, so keep `size` modest.
template <InstructionSet>
Moments moments_of(const float* values, std::int64_t size);

/// values = (values - mean) * scales + shifts + addends, element by element. `addends` may be null.
template <InstructionSet>
void normalize_in_place(float* values, float mean, const float* scales, const float* shifts,
                        const float* addends, std::int64_t size);

}  // namespace flowrun::kernels
