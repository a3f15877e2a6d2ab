#include "nodes/layers/convolution.h"

#include <ATen/ATen.h>

namespace flowrun {

Tensor convolve_1d(const Tensor& input, const Tensor& weight, const Tensor& bias,
                   const Conv1dGeometry& geometry) {
  return at::conv1d(pad_ends(input, geometry.padding), weight, bias, geometry.stride,
                    /*padding=*/at::IntArrayRef{0}, geometry.dilation);
}

Tensor convolve_transposed_1d(const Tensor& input, const Tensor& weight, const Tensor& bias,
                              std::int64_t stride) {
  return at::conv_transpose1d(input, weight, bias, stride);
}

Tensor convolve_2d(const Tensor& input, const Tensor& weight, const Tensor& bias,
                   const Conv2dGeometry& geometry, std::optional<double> leaky_slope) {
  Tensor output =
      at::conv2d(input, weight, bias, geometry.stride, geometry.padding, geometry.dilation);
  if (leaky_slope) at::leaky_relu_(output, *leaky_slope);
  return output;
}

}  // namespace flowrun
