#include "nodes/kernels/conv/passes.h"

#include <ATen/ATen.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "nodes/kernels/conv/blocks.h"
#include "nodes/kernels/conv/groups.h"
#include "nodes/kernels/conv/packing.h"
#include "nodes/kernels/conv/pooled.h"
#include "nodes/kernels/conv/tiled.h"
#include "nodes/kernels/conv/tiling.h"
#include "nodes/kernels/conv/wide.h"
#include "nodes/kernels/eligible.h"
#include "runtime/parallel.h"
#include "runtime/weight_cache.h"

namespace flowrun::kernels::conv {
namespace {

using at::Tensor;

/// Of a signal or a weight.
std::int64_t height_of(const Tensor& tensor) { return tensor.dim() == 4 ? tensor.size(2) : 1; }

at::DimVector output_shape(const Layer& layer, const Operands& operands) {
  const Tensor& input = operands.input;
  const Tensor& weight = operands.weight;
  const auto size = [&](std::int64_t axis, std::int64_t stride, std::int64_t dilation,
                        std::int64_t padding) {
    const std::int64_t lost = ((weight.size(axis) - 1) * dilation) - padding;
    return layer.transposed ? ((input.size(axis) - 1) * stride) + 1 + lost
                            : (input.size(axis) - lost + stride - 1) / stride;
  };
  at::DimVector shape = {input.size(0), weight.size(layer.transposed ? 1 : 0)};
  if (input.dim() == 4)
    shape.push_back(size(2, layer.row_stride, layer.row_dilation, 2 * layer.top));
  shape.push_back(size(-1, layer.stride, layer.dilation, layer.left + layer.right));
  return shape;
}

Tensor empty_floats(at::IntArrayRef shape) { return at::empty(shape, at::kFloat); }

Tensor empty_channels_last(at::IntArrayRef shape) {
  if (shape.size() == 4) return at::empty(shape, at::kFloat, at::MemoryFormat::ChannelsLast);
  return at::empty_strided(shape, {shape[1] * shape[2], 1, shape[1]}, at::kFloat);
}

Image image_of(const Tensor& signal) {
  if (!signal.defined()) return {};
  return {.data = signal.data_ptr<float>(),
          .item_stride = signal.stride(0),
          .row_stride = signal.dim() == 4 ? signal.stride(2) : 0,
          .height = height_of(signal),
          .row_length = signal.size(-1) * signal.size(1),
          .channels = signal.size(1)};
}

Margins mirrored_margins(const Layer& layer) {
  return layer.reflect ? Margins{layer.left, layer.right} : Margins{};
}

Leaky activation_of(const Layer& layer) {
  return {static_cast<float>(layer.leaky_slope.value_or(1)),
          static_cast<float>(layer.limit.value_or(Leaky{}.limit))};
}

Reader input_reader(const Layer& layer, const Tensor& input) {
  return {.image = image_of(input), .mirrored = mirrored_margins(layer), .elu = layer.elu_before};
}

Reader gradient_reader(const Layer& layer, const Tensor& gradient, const Tensor& output) {
  return {.image = image_of(gradient),
          .leaky_output = image_of(output),
          .activation = activation_of(layer)};
}

/// From the layer's input to its output or, `backward`, the other way.
Mapping mapping_of(const Layer& layer, const Tensor& weight, const Tensor& target, bool backward) {
  const bool scatter = layer.transposed != backward;
  const Margins margins = backward ? mirrored_margins(layer) : Margins{};
  return {.scatter = scatter,
          .source_channels = weight.size(scatter ? 0 : 1),
          .target_channels = target.size(1),
          .kernel_height = height_of(weight),
          .kernel_width = weight.size(-1),
          .row_stride = layer.row_stride,
          .stride = layer.stride,
          .row_dilation = layer.row_dilation,
          .dilation = layer.dilation,
          .top = layer.top,
          .left = layer.left,
          .items = target.size(0),
          .target_height = height_of(target),
          .target_begin = -margins.left,
          .target_end = target.size(-1) + margins.right,
          .weight_scale = layer.weight_scale,
          .may_pool = layer.winograd};
}

Tensor empty_plain_matrix(const Plan& plan) {
  return empty_floats({plan.panels, plan.mapping.kernel_height, plan.depth, plan.panel_width});
}

Tensor empty_matrix(const Plan& plan) {
  return empty_floats({plan.panels, plan.planes, plan.plane_depth, plan.panel_width});
}

/// To the form that a plan with strips multiplies by or, `backward`, from its gradient.
Tensor transformed(const Plan& plan, const Tensor& from, bool backward) {
  if (plan.strip_rows == 1) return from;
  Tensor to = backward ? empty_plain_matrix(plan) : empty_matrix(plan);
  const auto transform = FLOWRUN_KERNEL(plan.set, transform_strip_panel);
  parallel_tasks(plan.panels, [&](std::int64_t panel, int /*worker*/) {
    transform(plan, from.data_ptr<float>() + (panel * (from.numel() / plan.panels)),
              to.data_ptr<float>() + (panel * (to.numel() / plan.panels)), backward);
  });
  return to;
}

Tensor matrix_of(const Plan& plan, const Tensor& weight) {
  const Tensor plain = plan.scheme != nullptr ? empty_matrix(plan) : empty_plain_matrix(plan);
  pack_weight(plan, weight.contiguous().data_ptr<float>(), plain.data_ptr<float>());
  return transformed(plan, plain, /*backward=*/false);
}

Tensor weight_gradient_of(const Plan& plan, const Tensor& matrix_gradient, const Tensor& weight) {
  const Tensor plain = transformed(plan, matrix_gradient, /*backward=*/true);
  Tensor gradient = empty_floats(weight.sizes());
  unpack_gradient(plan, plain.data_ptr<float>(), gradient.data_ptr<float>());
  return gradient;
}

std::vector<float> repeated_bias(const Plan& plan, const Tensor& bias) {
  std::vector<float> repeated(plan.run_tiles * plan.target_tile);
  if (!bias.defined()) return repeated;
  const Tensor values = bias.contiguous();
  for (auto to = repeated.begin(); to != repeated.end();) {
    to = std::copy_n(values.data_ptr<float>(), values.numel(), to);
  }
  return repeated;
}

void convolve_blocks(const Plan& plan, const Reader& source, const Tensor& weight,
                     const Tensor& bias, Writer target) {
  const std::vector<float> biases = repeated_bias(plan, bias);
  target.bias = biases.data();
  if (plan.is_wide) {
    convolve_wide(plan, source, weight, target);
    return;
  }
  const Tensor matrix =
      derived_from(weight, fmt::format("{} {} {}", plan.taps, plan.planes, plan.plane_depth),
                   [&] { return matrix_of(plan, weight); });
  const Tensor scratch = empty_floats({worker_count(), plan.scratch});
  const auto convolve = plan.scheme != nullptr ? FLOWRUN_KERNEL(plan.set, convolve_pooled)
                                               : FLOWRUN_KERNEL(plan.set, convolve_block);
  // Neighboring blocks read the same rows, so a task takes a stretch of them.
  const std::int64_t pieces = plan.slices * plan.blocks;
  const std::int64_t tasks = std::min<std::int64_t>(pieces, 16 * worker_count());
  parallel_tasks(tasks, [&](std::int64_t task, int worker) {
    for (std::int64_t at = pieces * task / tasks; at < pieces * (task + 1) / tasks; ++at) {
      convolve(plan, {.block = at % plan.blocks, .slice = at / plan.blocks}, source,
               matrix.data_ptr<float>(), target,
               scratch.data_ptr<float>() + (worker * plan.scratch));
    }
  });
}

ParameterGradients block_gradients(const Plan& plan, const Reader& source, const Tensor& weight,
                                   const Reader& target) {
  // Each share sums a fixed range of blocks on its own, so the order never depends on timing.
  const std::int64_t shares =
      std::min(plan.blocks, (worker_count() + plan.slices - 1) / plan.slices);
  const std::int64_t columns = plan.panels * plan.panel_width;
  const Tensor matrices = empty_floats({shares, columns * plan.planes * plan.plane_depth});
  const Tensor biases = empty_floats({shares, columns});
  const Tensor scratch = empty_floats({worker_count(), plan.scratch});
  const auto sum_block = plan.scheme != nullptr ? FLOWRUN_KERNEL(plan.set, sum_pooled_gradient)
                                                : FLOWRUN_KERNEL(plan.set, sum_block_gradient);
  parallel_tasks(shares * plan.slices, [&](std::int64_t task, int worker) {
    const std::int64_t share = task / plan.slices;
    GradientSums sums{.matrix = matrices.data_ptr<float>() + (share * matrices.size(1)),
                      .bias = biases.data_ptr<float>() + (share * columns)};
    const std::int64_t end = plan.blocks * (share + 1) / shares;
    for (std::int64_t block = plan.blocks * share / shares; block < end; ++block) {
      sum_block(plan, {.block = block, .slice = task % plan.slices}, source, target, sums,
                scratch.data_ptr<float>() + (worker * plan.scratch));
      sums.started = true;
    }
  });
  const Tensor matrix = shares == 1 ? matrices : matrices.sum(0);
  const Tensor tile_bias = biases.sum(0).narrow(0, 0, plan.target_tile);
  return {.weight = weight_gradient_of(plan, matrix, weight),
          .bias = tile_bias.view({plan.tile_pixels, -1}).sum(0)};
}

Tensor scaled(const Tensor& weight, double scale) { return scale == 1 ? weight : weight * scale; }

void convolve(const Mapping& mapping, InstructionSet set, const Reader& source,
              const Operands& operands, const Writer& target) {
  if (Tiling::suits(mapping)) {
    convolve_tiled(mapping, set, source, operands, target);
  } else {
    convolve_blocks(make_plan(mapping, set, worker_count()), source,
                    scaled(operands.weight, mapping.weight_scale), operands.bias, target);
  }
}

/// Adds the gradient of each mirrored pixel to that of the pixel it copies.
void fold_margins(const Writer& writer, std::int64_t items) {
  const Image& image = writer.image;
  const auto [left, right] = writer.kept;
  const std::int64_t width = image.row_length / image.channels;
  for (std::int64_t item = 0; item < items; ++item) {
    for (std::int64_t margin = 0; margin < left + right; ++margin) {
      const std::int64_t pixel = margin < left ? left - margin : width - 2 - (margin - left);
      const auto pixel_in = [&](const Image& signal, std::int64_t place) {
        return signal.data + (item * signal.item_stride) + (place * signal.channels);
      };
      const float* from = pixel_in(writer.margins, margin);
      const float* input = writer.elu_input.data ? pixel_in(writer.elu_input, pixel) : nullptr;
      float* to = pixel_in(image, pixel);
      for (std::int64_t channel = 0; channel < image.channels; ++channel) {
        to[channel] += from[channel] * (input ? std::exp(std::min(input[channel], 0.0F)) : 1);
      }
    }
  }
}

/// Tiles are slow for few channels, and for a large kernel.
bool takes_row_stride(const Layer& layer, const Tensor& weight) {
  return layer.row_dilation == 1 && layer.dilation == 1 &&
         std::min(weight.size(0), weight.size(1)) >= 16 && weight.size(2) * weight.size(3) <= 25;
}

bool valid_geometry(const Layer& layer, const Tensor& input, const Tensor& weight) {
  if (std::min({layer.row_stride, layer.stride, layer.row_dilation, layer.dilation}) < 1 ||
      std::min({layer.top, layer.left, layer.right}) < 0 ||
      (layer.row_stride > 1 && !takes_row_stride(layer, weight))) {
    return false;
  }
  return !layer.reflect ||
         (!layer.planar && !layer.transposed && std::max(layer.left, layer.right) < input.size(-1));
}

}  // namespace

bool supported(const Layer& layer, const Operands& operands) {
  const auto& [input, weight, bias, addend] = operands;
  if (!eligible({input, weight, bias, addend}) || input.dim() != (layer.planar ? 4 : 3) ||
      weight.dim() != input.dim() ||
      weight.size(layer.transposed ? 0 : 1) * layer.groups != input.size(1) ||
      (layer.groups > 1 && !takes_groups(layer, weight)) || !valid_geometry(layer, input, weight)) {
    return false;
  }
  // The backward pass reads the leaky ReLU's branch from the sign of the output.
  if (layer.leaky_slope && (*layer.leaky_slope < 0 || addend.defined())) return false;
  const at::DimVector shape = output_shape(layer, operands);
  return *std::min_element(shape.begin(), shape.end()) > 0 &&
         (!bias.defined() || bias.sizes().equals({shape[1]})) &&
         (!addend.defined() || addend.sizes().equals(shape));
}

Tensor with_channels_last(const Tensor& signal) {
  if (!signal.defined() || ((signal.size(1) == 1 || signal.stride(1) == 1) &&
                            (signal.size(-1) == 1 || signal.stride(-1) == signal.size(1)))) {
    return signal;
  }
  return empty_channels_last(signal.sizes()).copy_(signal);
}

Tensor forward(InstructionSet set, const Layer& layer, const Operands& operands) {
  if (layer.groups > 1) return grouped_forward(set, layer, operands);
  const Tensor input = with_channels_last(operands.input);
  const Tensor addend = with_channels_last(operands.addend);
  Tensor output = empty_channels_last(output_shape(layer, operands));
  convolve(
      mapping_of(layer, operands.weight, output, /*backward=*/false), set,
      input_reader(layer, input), operands,
      {.image = image_of(output), .activation = activation_of(layer), .addend = image_of(addend)});
  return output;
}

Tensor input_gradient(InstructionSet set, const Layer& layer, const Operands& operands,
                      const OutputGradient& from) {
  if (layer.groups > 1) return grouped_input_gradient(set, layer, operands, from);
  const Tensor gradient = with_channels_last(from.gradient);
  const Tensor output = with_channels_last(from.output);
  const Tensor elu_input = layer.elu_before ? with_channels_last(operands.input) : Tensor();
  Tensor result = empty_channels_last(operands.input.sizes());
  const Margins kept = mirrored_margins(layer);
  const Tensor margins =
      empty_channels_last({result.size(0), result.size(1), kept.left + kept.right});
  const Writer writer{.image = image_of(result),
                      .elu_input = image_of(elu_input),
                      .kept = kept,
                      .margins = image_of(margins)};
  convolve(mapping_of(layer, operands.weight, result, /*backward=*/true), set,
           gradient_reader(layer, gradient, output), {.input = gradient, .weight = operands.weight},
           writer);
  fold_margins(writer, result.size(0));
  return result;
}

ParameterGradients parameter_gradients(InstructionSet set, const Layer& layer,
                                       const Operands& operands, const OutputGradient& from) {
  if (layer.groups > 1) return grouped_parameter_gradients(set, layer, operands, from);
  const Tensor input = with_channels_last(operands.input);
  const Tensor gradient = with_channels_last(from.gradient);
  const Tensor output = with_channels_last(from.output);
  const Reader source = input_reader(layer, input);
  const Reader target = gradient_reader(layer, gradient, output);
  const Mapping mapping = mapping_of(layer, operands.weight, gradient, /*backward=*/false);
  if (Tiling::suits(mapping)) return tiled_gradients(mapping, set, source, operands.weight, target);
  const Plan plan = make_plan(mapping, set, worker_count());
  const auto [weight, bias] =
      (plan.is_wide ? wide_gradients : block_gradients)(plan, source, operands.weight, target);
  return {scaled(weight, mapping.weight_scale), bias};
}

}  // namespace flowrun::kernels::conv
