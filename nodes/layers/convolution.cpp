#include "nodes/layers/convolution.h"

#include <ATen/ATen.h>
#include <ATen/autocast_mode.h>
#include <torch/csrc/autograd/autograd.h>
#include <torch/csrc/autograd/custom_function.h>

#include "nodes/kernels/conv/passes.h"

namespace flowrun {
namespace {

namespace conv = kernels::conv;

/// Tensor cores want the channels last, and ATen keeps them so only in a 2-D convolution.
Tensor convolve_as_one_row(const conv::Layer& layer, const Tensor& input, const Padding& padding,
                           const conv::Operands& operands) {
  const bool pads_itself = padding.mode == Padding::Mode::zeros && padding.left == padding.right;
  const Tensor row = pad_channels_last(input, pads_itself ? Padding{} : padding)
                         .transpose(1, 2)
                         .unsqueeze(1)
                         .permute({0, 3, 1, 2});
  const Tensor weight = operands.weight.unsqueeze(2);
  const Tensor output =
      layer.transposed
          ? at::conv_transpose2d(row, weight, operands.bias, {1, layer.stride})
          : at::conv2d(row, weight, operands.bias, {1, layer.stride},
                       at::IntArrayRef{0, pads_itself ? padding.left : 0}, {1, layer.dilation});
  return output.squeeze(2);
}

/// All of a layer before its leaky ReLU and addend.
Tensor aten_convolution(const conv::Layer& layer, const conv::Operands& operands) {
  const Tensor input = layer.elu_before ? at::elu(operands.input) : operands.input;
  const bool as_one_row =
      input.dim() == 3 && (!input.is_cpu() || at::autocast::is_autocast_enabled(at::kCPU));
  if (layer.transposed) {
    const Tensor whole =
        as_one_row ? convolve_as_one_row(layer, input, {}, operands)
                   : at::conv_transpose1d(input, operands.weight, operands.bias, layer.stride);
    return whole.narrow(-1, layer.left, whole.size(-1) - layer.left - layer.right);
  }
  if (layer.planar) {
    return at::conv2d(input, operands.weight, operands.bias, {layer.row_stride, layer.stride},
                      {layer.top, layer.left}, {layer.row_dilation, layer.dilation});
  }
  const Padding padding{layer.left, layer.right,
                        layer.reflect ? Padding::Mode::reflect : Padding::Mode::zeros};
  if (as_one_row) return convolve_as_one_row(layer, input, padding, operands);
  return at::conv1d(pad_ends(input, padding), operands.weight, operands.bias, layer.stride,
                    /*padding=*/at::IntArrayRef{0}, layer.dilation);
}

struct SavedConvLayer : torch::CustomClassHolder {
  conv::Layer layer;
  kernels::InstructionSet set = kernels::instruction_set();
};

/// Gradients of the input, the weight and the bias. Those that are not wanted stay undefined.
using ConvGradients = std::array<Tensor, 3>;
using WantedConvGradients = std::array<bool, 3>;

ConvGradients kernel_conv_gradients(const SavedConvLayer& saved, const conv::Operands& operands,
                                    conv::OutputGradient from, WantedConvGradients wanted) {
  ConvGradients gradients;
  from.gradient = conv::with_channels_last(from.gradient);
  if (wanted[1] || wanted[2]) {
    const auto [weight, bias] = conv::parameter_gradients(saved.set, saved.layer, operands, from);
    gradients = {Tensor(), wanted[1] ? weight : Tensor(), wanted[2] ? bias : Tensor()};
  }
  if (wanted[0]) gradients[0] = conv::input_gradient(saved.set, saved.layer, operands, from);
  return gradients;
}

/// Runs the layer again in ATen, whose gradients can be differentiated in turn.
ConvGradients taped_conv_gradients(const conv::Layer& layer, const conv::Operands& operands,
                                   const conv::OutputGradient& from, WantedConvGradients wanted) {
  const Tensor gradient = layer.leaky_slope
                              ? at::leaky_relu_backward(from.gradient, from.output.detach(),
                                                        *layer.leaky_slope, /*self_is_result=*/true)
                              : from.gradient;
  // Aliases keep out the paths through earlier uses of the same weight.
  const std::array aliases = {operands.input.alias(), operands.weight.alias()};
  const Tensor output = aten_convolution(layer, {.input = aliases[0], .weight = aliases[1]});
  ConvGradients gradients;
  for (std::size_t n = 0; n < aliases.size(); ++n) {
    if (!wanted[n]) continue;
    gradients[n] = torch::autograd::grad({output}, {aliases[n]}, {gradient}, /*retain_graph=*/true,
                                         /*create_graph=*/true)[0];
  }
  if (wanted[2]) gradients[2] = gradient.transpose(0, 1).flatten(1).sum(1);
  return gradients;
}

/// Saves the input before the ELU and the output after the leaky ReLU, which the layers around it
/// hold anyway.
struct KernelConvolution : torch::autograd::Function<KernelConvolution> {
  static Tensor forward(torch::autograd::AutogradContext* context, const Tensor& input,
                        const Tensor& weight, const Tensor& bias,
                        const std::optional<Tensor>& addend, const conv::Layer& layer) {
    const auto saved = c10::make_intrusive<SavedConvLayer>();
    saved->layer = layer;
    Tensor output =
        conv::forward(saved->set, layer, {input, weight, bias, addend.value_or(Tensor())});
    context->saved_data["layer"] = c10::IValue::make_capsule(saved);
    context->saved_data["adds"] = addend.has_value();
    context->save_for_backward({input, weight, layer.leaky_slope ? output : Tensor()});
    return output;
  }

  static std::vector<Tensor> backward(torch::autograd::AutogradContext* context,
                                      const std::vector<Tensor>& output_gradients) {
    const auto saved = c10::static_intrusive_pointer_cast<SavedConvLayer>(
        context->saved_data["layer"].toCapsule());
    const std::vector<Tensor> tensors = context->get_saved_variables();
    const conv::Operands operands{.input = tensors[0], .weight = tensors[1]};
    const conv::OutputGradient from{.gradient = output_gradients[0], .output = tensors[2]};
    const WantedConvGradients wanted = {context->needs_input_grad(0), context->needs_input_grad(1),
                                        context->needs_input_grad(2)};
    const ConvGradients gradients = at::GradMode::is_enabled()
                                        ? taped_conv_gradients(saved->layer, operands, from, wanted)
                                        : kernel_conv_gradients(*saved, operands, from, wanted);
    return {gradients[0], gradients[1], gradients[2],
            context->saved_data["adds"].toBool() ? from.gradient : Tensor(), Tensor()};
  }
};

Tensor run_convolution(const conv::Layer& layer, const conv::Operands& operands) {
  const auto& [input, weight, bias, addend] = operands;
  if (conv::supported(layer, operands)) {
    return KernelConvolution::apply(
        conv::with_channels_last(input), weight,
        bias.defined() ? bias : at::zeros({weight.size(layer.transposed ? 1 : 0)}, at::kFloat),
        addend.defined() ? std::optional(addend) : std::nullopt, layer);
  }
  Tensor output = aten_convolution(layer, operands);
  if (layer.leaky_slope) at::leaky_relu_(output, *layer.leaky_slope);
  return addend.defined() ? output + addend : output;
}

}  // namespace

Tensor convolve_1d(const Tensor& input, const Tensor& weight, const Tensor& bias,
                   const Conv1dGeometry& geometry, const ConvFusion& fusion) {
  if (geometry.groups > 1) {
    const Tensor output = at::conv1d(
        pad_ends(fusion.elu_before ? at::elu(input) : input, geometry.padding), weight, bias,
        geometry.stride, /*padding=*/at::IntArrayRef{0}, geometry.dilation, geometry.groups);
    return fusion.addend.defined() ? output + fusion.addend : output;
  }
  if (geometry.padding.mode == Padding::Mode::edge) {
    return convolve_1d(pad_ends(input, geometry.padding), weight, bias,
                       {geometry.stride, geometry.dilation}, fusion);
  }
  return run_convolution({.elu_before = fusion.elu_before,
                          .stride = geometry.stride,
                          .dilation = geometry.dilation,
                          .left = geometry.padding.left,
                          .right = geometry.padding.right,
                          .reflect = geometry.padding.mode == Padding::Mode::reflect,
                          .winograd = fusion.winograd},
                         {input, weight, bias, fusion.addend});
}

Tensor convolve_transposed_1d(const Tensor& input, const Tensor& weight, const Tensor& bias,
                              std::int64_t stride, Cut cut, const ConvFusion& fusion) {
  return run_convolution({.elu_before = fusion.elu_before,
                          .transposed = true,
                          .stride = stride,
                          .left = cut.left,
                          .right = cut.right,
                          .winograd = fusion.winograd},
                         {input, weight, bias, fusion.addend});
}

Tensor convolve_2d(const Tensor& input, const Tensor& weight, const Tensor& bias,
                   const Conv2dGeometry& geometry, std::optional<double> leaky_slope) {
  return run_convolution({.planar = true,
                          .row_stride = geometry.stride[0],
                          .stride = geometry.stride[1],
                          .row_dilation = geometry.dilation[0],
                          .dilation = geometry.dilation[1],
                          .top = geometry.padding[0],
                          .left = geometry.padding[1],
                          .right = geometry.padding[1],
                          .leaky_slope = leaky_slope},
                         {input, weight, bias});
}

}  // namespace flowrun
