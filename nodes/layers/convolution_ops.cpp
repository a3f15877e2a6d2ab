#include <torch/library.h>

#include "nodes/layers/convolution.h"

namespace flowrun {
namespace {

Tensor conv1d_op(const Tensor& input, const Tensor& weight, const std::optional<Tensor>& bias,
                 std::int64_t stride, std::int64_t padding, std::int64_t dilation,
                 std::int64_t groups) {
  return convolve_1d(input, weight, bias.value_or(Tensor()),
                     {stride, dilation, {padding, padding}, groups});
}

Tensor conv_transpose1d_op(const Tensor& input, const Tensor& weight,
                           const std::optional<Tensor>& bias, std::int64_t stride,
                           std::int64_t left, std::int64_t right) {
  return convolve_transposed_1d(input, weight, bias.value_or(Tensor()), stride, {left, right});
}

Tensor conv2d_op(const Tensor& input, const Tensor& weight, const std::optional<Tensor>& bias,
                 at::IntArrayRef stride, at::IntArrayRef padding, at::IntArrayRef dilation) {
  return convolve_2d(input, weight, bias.value_or(Tensor()),
                     {{stride.front(), stride.back()},
                      {dilation.front(), dilation.back()},
                      {padding.front(), padding.back()}});
}

}  // namespace

// For Python models, as torch.ops.flowrun.*. Their gradients come from the functions behind them.
TORCH_LIBRARY_FRAGMENT(flowrun, library) {
  library.def(
      "conv1d(Tensor input, Tensor weight, Tensor? bias=None, int stride=1, int padding=0, int "
      "dilation=1, int groups=1) -> Tensor",
      &conv1d_op);
  library.def(
      "conv_transpose1d(Tensor input, Tensor weight, Tensor? bias=None, int stride=1, int "
      "cut_left=0, int cut_right=0) -> Tensor",
      &conv_transpose1d_op);
  library.def(
      "conv2d(Tensor input, Tensor weight, Tensor? bias=None, int[2] stride=1, int[2] padding=0, "
      "int[2] dilation=1) -> Tensor",
      &conv2d_op);
}

}  // namespace flowrun
