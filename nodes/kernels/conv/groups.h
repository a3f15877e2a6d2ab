#pragma once

#include "nodes/kernels/conv/passes.h"

// The passes of a grouped convolution, as those of each group on its own channels.
namespace flowrun::kernels::conv {

/// ATen is faster for narrow groups, such as those of a depthwise convolution.
bool takes_groups(const Layer& layer, const at::Tensor& weight);

at::Tensor grouped_forward(InstructionSet set, const Layer& layer, const Operands& operands);

at::Tensor grouped_input_gradient(InstructionSet set, const Layer& layer, const Operands& operands,
                                  const OutputGradient& from);

ParameterGradients grouped_parameter_gradients(InstructionSet set, const Layer& layer,
                                               const Operands& operands,
                                               const OutputGradient& from);

}  // namespace flowrun::kernels::conv
