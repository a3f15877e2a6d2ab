#pragma once

#include "nodes/kernels/conv/blocks.h"
#include "nodes/kernels/conv/passes.h"

// The passes of a convolution by the tiles of tiling.h. All threads transform a block of tiles
// together, and BLAS multiplies it.
namespace flowrun::kernels::conv {

void convolve_tiled(const Mapping& mapping, InstructionSet set, const Reader& source,
                    const Operands& operands, Writer target);

ParameterGradients tiled_gradients(const Mapping& mapping, InstructionSet set, const Reader& source,
                                   const at::Tensor& weight, const Reader& target_gradient);

}  // namespace flowrun::kernels::conv
