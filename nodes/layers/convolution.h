#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "nodes/layers/padding.h"
#include "runtime/value.h"

// Every convolution of every model goes through these functions, so a faster kernel put behind one
// of them serves all models. On the CPU they are fastest on signals whose channels are last in
// memory, and they return such signals. A bias may be undefined.
namespace flowrun {

struct Conv1dGeometry {
  std::int64_t stride = 1;
  std::int64_t dilation = 1;
  Padding padding = {};
  std::int64_t groups = 1;
};

/// Each pair is (height, width). The padding is zeros.
struct Conv2dGeometry {
  std::array<std::int64_t, 2> stride = {1, 1};
  std::array<std::int64_t, 2> dilation = {1, 1};
  std::array<std::int64_t, 2> padding = {0, 0};
  std::int64_t groups = 1;
};

/// Work that costs less time and memory inside a convolution than next to it.
struct ConvFusion {
  bool elu_before = false;
  Tensor addend = {};  ///< Added to the output if it is defined.
  /// Lets wide layers save products on a CPU. An output then depends, by rounding, on samples
  /// beside its window, so a signal in pieces no longer gives the very bits of the whole.
  bool winograd = false;
};

/// Samples to leave out at each end.
struct Cut {
  std::int64_t left = 0;
  std::int64_t right = 0;
};

/// [batch, in, length] with a weight [out, in / groups, kernel].
Tensor convolve_1d(const Tensor& input, const Tensor& weight, const Tensor& bias,
                   const Conv1dGeometry& geometry, const ConvFusion& fusion = {});

/// [batch, in, length] with a weight [in, out, kernel].
Tensor convolve_transposed_1d(const Tensor& input, const Tensor& weight, const Tensor& bias,
                              std::int64_t stride, Cut cut = {}, const ConvFusion& fusion = {});

/// What a 2-D convolution can do besides at no cost on a CPU.
struct PlanarFusion {
  std::optional<double> leaky_slope = {};  ///< Of a leaky ReLU after it. It must not be negative.
  std::optional<double> limit = {};        ///< The result is then clamped to ± this.
  double weight_scale = 1;
};

/// [batch, in, height, width] with a weight [out, in / groups, height, width].
Tensor convolve_2d(const Tensor& input, const Tensor& weight, const Tensor& bias,
                   const Conv2dGeometry& geometry, const PlanarFusion& fusion = {});

/// [batch, in, height, width] with a weight [in, out, height, width], times `weight_scale`.
Tensor convolve_transposed_2d(const Tensor& input, const Tensor& weight, std::int64_t stride,
                              double weight_scale = 1);

}  // namespace flowrun
