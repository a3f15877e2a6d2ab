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
Tensor aten_convolution(const conv::Layer& layer, conv::Operands operands) {
  if (layer.weight_scale != 1) operands.weight = operands.weight * layer.weight_scale;
  const Tensor input = layer.elu_before ? at::elu(operands.input) : operands.input;
  const bool as_one_row = input.dim() == 3 && layer.groups == 1 &&
                          (!input.is_cpu() || at::autocast::is_autocast_enabled(at::kCPU));
  if (layer.transposed && layer.planar)
    return at::conv_transpose2d(input, operands.weight, operands.bias,
                                {layer.row_stride, layer.stride});
  if (layer.transposed) {
    const Tensor whole =
        as_one_row ? convolve_as_one_row(layer, input, {}, operands)
                   : at::conv_transpose1d(input, operands.weight, operands.bias, layer.stride);
    return whole.narrow(-1, layer.left, whole.size(-1) - layer.left - layer.right);
  }
  if (layer.planar) {
    return at::conv2d(input, operands.weight, operands.bias, {layer.row_stride, layer.stride},
                      {layer.top, layer.left}, {layer.row_dilation, layer.dilation}, layer.groups);
  }
  const Padding padding{layer.left, layer.right,
                        layer.reflect ? Padding::Mode::reflect : Padding::Mode::zeros};
  if (as_one_row) return convolve_as_one_row(layer, input, padding, operands);
  return at::conv1d(pad_ends(input, padding), operands.weight, operands.bias, layer.stride,
                    /*padding=*/at::IntArrayRef{0}, layer.dilation, layer.groups);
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

Tensor run_convolution(const conv::Layer& layer, const conv::Operands& operands);

/// The layer without what comes before and after its sums.
conv::Layer linear_part(conv::Layer layer) {
  layer.elu_before = false;
  layer.leaky_slope = layer.limit = std::nullopt;
  return layer;
}

/// Runs a linear layer again in ATen, whose gradient can be differentiated in turn.
Tensor taped_weight_gradient(const conv::Layer& layer, const conv::Operands& operands,
                             const Tensor& gradient) {
  // An alias keeps out the paths through earlier uses of the same weight.
  const Tensor weight = operands.weight.alias();
  return torch::autograd::grad({aten_convolution(layer, {operands.input, weight})}, {weight},
                               {gradient}, /*retain_graph=*/true, /*create_graph=*/true)[0];
}

/// The gradient at a linear layer's input, as a function of that at its output and of its weight.
/// A gradient penalty differentiates it.
struct InputGradient : torch::autograd::Function<InputGradient> {
  static Tensor forward(torch::autograd::AutogradContext* context, const Tensor& gradient,
                        const Tensor& weight, const conv::Layer& layer,
                        const std::vector<std::int64_t>& input_shape) {
    const auto saved = c10::make_intrusive<SavedConvLayer>();
    saved->layer = layer;
    context->saved_data["layer"] = c10::IValue::make_capsule(saved);
    context->save_for_backward({gradient, weight});
    return conv::input_gradient(saved->set, layer,
                                {gradient.new_empty({}).expand(input_shape), weight},
                                {.gradient = gradient, .output = {}});
  }

  static std::vector<Tensor> backward(torch::autograd::AutogradContext* context,
                                      const std::vector<Tensor>& output_gradients) {
    const auto saved = c10::static_intrusive_pointer_cast<SavedConvLayer>(
        context->saved_data["layer"].toCapsule());
    const std::vector<Tensor> tensors = context->get_saved_variables();
    const conv::Operands operands{conv::with_channels_last(output_gradients[0]), tensors[1]};
    std::vector<Tensor> gradients(4);
    if (context->needs_input_grad(0)) gradients[0] = run_convolution(saved->layer, operands);
    if (!context->needs_input_grad(1)) return gradients;
    gradients[1] =
        at::GradMode::is_enabled()
            ? taped_weight_gradient(saved->layer, operands, tensors[0])
            : conv::parameter_gradients(saved->set, saved->layer, operands, {tensors[0], {}})
                  .weight;
    return gradients;
  }
};

/// Gradients that can be differentiated in turn.
ConvGradients taped_conv_gradients(const conv::Layer& layer, const conv::Operands& operands,
                                   const conv::OutputGradient& from, WantedConvGradients wanted) {
  Tensor gradient = from.gradient;
  if (layer.limit)
    gradient = at::hardtanh_backward(gradient, from.output.detach(), -*layer.limit, *layer.limit);
  if (layer.leaky_slope) {
    gradient = at::leaky_relu_backward(gradient, from.output.detach(), *layer.leaky_slope,
                                       /*self_is_result=*/true);
  }
  const Tensor& input = operands.input;
  ConvGradients gradients;
  if (wanted[0]) {
    gradients[0] =
        InputGradient::apply(gradient, operands.weight, linear_part(layer), input.sizes().vec());
    if (layer.elu_before)
      gradients[0] = at::elu_backward(gradients[0], 1, 1, 1, /*is_result=*/false, input);
  }
  if (wanted[1]) gradients[1] = taped_weight_gradient(layer, operands, gradient);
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
  if (layer.leaky_slope.value_or(1) != 1) at::leaky_relu_(output, *layer.leaky_slope);
  if (layer.limit) output = at::hardtanh(output, -*layer.limit, *layer.limit);
  return addend.defined() ? output + addend : output;
}

}  // namespace

Tensor convolve_1d(const Tensor& input, const Tensor& weight, const Tensor& bias,
                   const Conv1dGeometry& geometry, const ConvFusion& fusion) {
  if (geometry.padding.mode == Padding::Mode::edge) {
    return convolve_1d(pad_ends(input, geometry.padding), weight, bias,
                       {geometry.stride, geometry.dilation, {}, geometry.groups}, fusion);
  }
  return run_convolution({.elu_before = fusion.elu_before,
                          .stride = geometry.stride,
                          .dilation = geometry.dilation,
                          .left = geometry.padding.left,
                          .right = geometry.padding.right,
                          .reflect = geometry.padding.mode == Padding::Mode::reflect,
                          .groups = geometry.groups,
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
                   const Conv2dGeometry& geometry, const PlanarFusion& fusion) {
  const auto [leaky_slope, limit, weight_scale] = fusion;
  return run_convolution({.planar = true,
                          .row_stride = geometry.stride[0],
                          .stride = geometry.stride[1],
                          .row_dilation = geometry.dilation[0],
                          .dilation = geometry.dilation[1],
                          .top = geometry.padding[0],
                          .left = geometry.padding[1],
                          .right = geometry.padding[1],
                          .leaky_slope = limit ? leaky_slope.value_or(1) : leaky_slope,
                          .limit = limit,
                          .groups = geometry.groups,
                          .weight_scale = weight_scale},
                         {input, weight, bias});
}

Tensor convolve_transposed_2d(const Tensor& input, const Tensor& weight, std::int64_t stride,
                              double weight_scale) {
  return run_convolution({.planar = true,
                          .transposed = true,
                          .row_stride = stride,
                          .stride = stride,
                          .weight_scale = weight_scale},
                         {input, weight});
}

}  // namespace flowrun
