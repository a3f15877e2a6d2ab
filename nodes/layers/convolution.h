#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "nodes/layers/padding.h"
#include "runtime/value.h"

// Every convolution of every model goes through these functions, so a faster kernel put behind one
// of them serves all models.
namespace flowrun {

struct Conv1dGeometry {
  std::int64_t stride = 1;
  std::int64_t dilation = 1;
  Padding padding = {};
};

/// Each pair is (height, width). The padding is zeros.
struct Conv2dGeometry {
  std::array<std::int64_t, 2> stride = {1, 1};
  std::array<std::int64_t, 2> dilation = {1, 1};
  std::array<std::int64_t, 2> padding = {0, 0};
};

/// [batch, in, length] with a weight [out, in, kernel].
Tensor convolve_1d(const Tensor& input, const Tensor& weight, const Tensor& bias,
                   const Conv1dGeometry& geometry);

/// [batch, in, length] with a weight [in, out, kernel]. Nothing is cut from the output.
Tensor convolve_transposed_1d(const Tensor& input, const Tensor& weight, const Tensor& bias,
                              std::int64_t stride);

/// [batch, in, height, width] with a weight [out, in, height, width], then a leaky ReLU if there is
/// a `leaky_slope`, which must not be negative. Fastest on a channels-last input.
Tensor convolve_2d(const Tensor& input, const Tensor& weight, const Tensor& bias,
                   const Conv2dGeometry& geometry, std::optional<double> leaky_slope = {});

}  // namespace flowrun
