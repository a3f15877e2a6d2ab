#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <optional>

#include "nodes/kernels/instruction_set.h"

// The three passes of a convolution on the CPU. They record no tape. Signals are [batch, channels,
// length] or [batch, channels, height, width]; those returned have their channels last in memory.
namespace flowrun::kernels::conv {

/// An ELU, then a convolution with its bias, then a leaky ReLU and a limit.
struct Layer {
  bool elu_before = false;
  bool planar = false;      ///< 2-D rather than 1-D.
  bool transposed = false;  ///< Then `top`, `left` and `right` are cut from the output.
  std::int64_t row_stride = 1;
  std::int64_t stride = 1;
  std::int64_t row_dilation = 1;
  std::int64_t dilation = 1;
  std::int64_t top = 0;  ///< Also the bottom.
  std::int64_t left = 0;
  std::int64_t right = 0;
  bool reflect = false;  ///< Left and right, rather than zeros.
  std::optional<double> leaky_slope = {};
  std::optional<double> limit = {};  ///< Only with a `leaky_slope`, which may be 1.
  std::int64_t groups = 1;
  double weight_scale = 1;
  bool winograd =
      true;  ///< Allowed along a row, where outputs then depend on their neighbours by rounding.
};

struct Operands {
  at::Tensor input;
  at::Tensor weight;
  at::Tensor bias = {};    ///< May be undefined.
  at::Tensor addend = {};  ///< Added to the output. May be undefined.
};

/// What a backward pass starts from.
struct OutputGradient {
  at::Tensor gradient;
  at::Tensor output;  ///< Needed only after a leaky ReLU.
};

struct ParameterGradients {
  at::Tensor weight;
  at::Tensor bias;
};

/// False for every call that the passes cannot do, the invalid ones included.
bool supported(const Layer& layer, const Operands& operands);

/// The signal itself if its channels are last in memory, else a copy in which they are.
at::Tensor with_channels_last(const at::Tensor& signal);

at::Tensor forward(InstructionSet set, const Layer& layer, const Operands& operands);

at::Tensor input_gradient(InstructionSet set, const Layer& layer, const Operands& operands,
                          const OutputGradient& from);

ParameterGradients parameter_gradients(InstructionSet set, const Layer& layer,
                                       const Operands& operands, const OutputGradient& from);

}  // namespace flowrun::kernels::conv
