#pragma once

#include <cstdint>

#include "runtime/value.h"

namespace flowrun {

/// The maths of `GroupNorm::causal`.
Tensor causal_group_norm(const Tensor& input, std::int64_t groups, const Tensor& weight,
                         const Tensor& bias, double eps);

}  // namespace flowrun
