#pragma once

#include "nodes/kernels/conv/blocks.h"
#include "nodes/kernels/conv/passes.h"

// The path of pooled.h for a matrix that is far larger than the cache. All threads transform a
// block of groups together, and BLAS multiplies it, so the matrix is read once for hundreds of
// groups.
namespace flowrun::kernels::conv {

void convolve_wide(const Plan& plan, const Reader& source, const at::Tensor& weight,
                   const Writer& target);

ParameterGradients wide_gradients(const Plan& plan, const Reader& source, const at::Tensor& weight,
                                  const Reader& target_gradient);

}  // namespace flowrun::kernels::conv
