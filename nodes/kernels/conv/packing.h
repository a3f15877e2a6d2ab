#pragma once

#include "nodes/kernels/conv/plan.h"

// Between a contiguous weight and a plan's matrix, before any Winograd transform. The weight is
// [target channel, source channel, row, tap] for a gather; a scatter's first two axes are swapped.
namespace flowrun::kernels::conv {

void pack_weight(const Plan& plan, const float* weight, float* matrix);

/// Adds each entry of `matrix` to the entry of `weight` that packing takes it from.
void unpack_gradient(const Plan& plan, const float* matrix, float* weight);

}  // namespace flowrun::kernels::conv
