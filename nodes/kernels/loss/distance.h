#pragma once

#include <cstdint>

#include "nodes/kernels/instruction_set.h"

namespace flowrun::kernels {

struct AbsoluteSums {
  double difference = 0;
  double target = 0;
};

/// The sums of |values - target| and of |target|. Lanes add in float32, so keep `size` modest.
template <InstructionSet>
AbsoluteSums absolute_sums(const float* target, const float* values, std::int64_t size);

/// result = sign(values - target) * scale, where the sign of NaN is NaN.
template <InstructionSet>
void scaled_signs(const float* target, const float* values, float scale, float* result,
                  std::int64_t size);

}  // namespace flowrun::kernels
