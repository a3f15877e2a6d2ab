#pragma once

#include "nodes/kernels/conv/blocks.h"

// The work on one block of a plan that has a scheme. Its groups come from all rows and items, so
// that even short rows make full use of a large matrix. That matrix is stored as
// [panel][point][source_tile][panel_width].
namespace flowrun::kernels::conv {

template <InstructionSet>
void convolve_pooled(const Plan& plan, BlockIndex index, const Reader& source, const float* matrix,
                     const Writer& target, float* scratch);

template <InstructionSet>
void sum_pooled_gradient(const Plan& plan, BlockIndex index, const Reader& source,
                         const Reader& target_gradient, const GradientSums& sums, float* scratch);

/// Takes `length` floats of each tap in a packing buffer to the points in the matrix or,
/// `backward`, a gradient the other way. The buffer has that many for each pixel of the window.
template <InstructionSet>
void transform_taps(const Plan& plan, const float* from, float* to, std::int64_t length,
                    bool backward);

}  // namespace flowrun::kernels::conv
