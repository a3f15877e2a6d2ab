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

/// Some groups, and where the first one's points lie. The functions below are the steps around the
/// products, for wide.h.
struct GroupRange {
  std::int64_t first;
  std::int64_t count;
  float* sources;
  float* targets;
  float* staged;  ///< Room for the tiles of one group.
};

template <InstructionSet>
void sources_to_points(const Plan& plan, const GroupRange& range, const Reader& source);

template <InstructionSet>
void points_to_targets(const Plan& plan, const GroupRange& range, const Writer& target);

/// Sums only the bias's gradient.
template <InstructionSet>
void gradient_to_points(const Plan& plan, const GroupRange& range, const Reader& gradient,
                        const GradientSums& sums);

}  // namespace flowrun::kernels::conv
