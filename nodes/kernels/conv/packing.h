#pragma once

#include "nodes/kernels/conv/plan.h"

// Between a contiguous weight and a plan's matrix, which for strips is yet to be transformed. The
// weight is [target channel, source channel, row, tap] for a gather; a scatter's first two axes are
// swapped.
namespace flowrun::kernels::conv {

void pack_weight(const Plan& plan, const float* weight, float* matrix);

/// The transpose of packing: each entry of `weight` gets the sum of those that were made from it.
void unpack_gradient(const Plan& plan, const float* matrix, float* weight);

}  // namespace flowrun::kernels::conv
