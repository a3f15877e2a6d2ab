#pragma once

#include <cstdint>

#include "nodes/kernels/activation/leaky.h"
#include "nodes/kernels/conv/plan.h"

// The vectorized work on one block of a plan. Rows are first copied into scratch memory, which is
// where padding and activations happen, so the products themselves meet no edges.
namespace flowrun::kernels::conv {

/// A batch of channels-last images whose rows are contiguous. Absent if `data` is null.
struct Image {
  float* data = nullptr;
  std::int64_t item_stride = 0;
  std::int64_t row_stride = 0;
  std::int64_t height = 0;
  std::int64_t row_length = 0;
  std::int64_t channels = 0;
};

/// Pixels beyond each end of a row.
struct Margins {
  std::int64_t left = 0;
  std::int64_t right = 0;
};

/// An image as a convolution sees it: zeros beyond the mirrored margins.
struct Reader {
  Image image;
  Margins mirrored = {};
  bool elu = false;
  Image leaky_output = {};  ///< Multiplies by the derivative of the activation that gave this.
  Leaky activation = {};
};

/// What happens to results on their way into an image, in this order.
struct Writer {
  Image image;
  const float* bias = nullptr;  ///< Repeated to cover the plan's `run_tiles`.
  Leaky activation = {};
  Image elu_input = {};  ///< Multiplies by the ELU's derivative at this.
  Image addend = {};
  Margins kept = {};
  Image margins = {};  ///< Takes the raw results in the `kept` margins, left then right.
};

struct BlockIndex {
  std::int64_t block = 0;
  std::int64_t slice = 0;
};

/// Sums over blocks.
struct GradientSums {
  float* matrix = nullptr;
  float* bias = nullptr;  ///< [panel][panel_width]
  bool started = false;   ///< If not, they are overwritten.
};

template <InstructionSet>
void convolve_block(const Plan& plan, BlockIndex index, const Reader& source, const float* matrix,
                    const Writer& target, float* scratch);

template <InstructionSet>
void sum_block_gradient(const Plan& plan, BlockIndex index, const Reader& source,
                        const Reader& target_gradient, const GradientSums& sums, float* scratch);

/// Takes one panel to the form that a plan with strips multiplies by or, `backward`, takes the
/// gradient of that form to the gradient of the panel.
template <InstructionSet>
void transform_strip_panel(const Plan& plan, const float* from, float* to, bool backward);

}  // namespace flowrun::kernels::conv
