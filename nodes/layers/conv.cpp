#include "nodes/layers/conv.h"

#include <ATen/ATen.h>
#include <fmt/format.h>

#include "nodes/layers/layer_parts.h"
#include "runtime/registry.h"

namespace flowrun {
namespace {

std::vector<OptionSpec> convolution_options(std::int64_t axes, bool dilates) {
  std::vector<OptionSpec> options = {
      in_option(),
      out_option(),
      window_option("kernel", "The size of its filters", axes, {}),
      window_option("stride", "The step between windows", axes, 1),
      window_option("padding", "The zeros at each end", axes, 0, /*least=*/0),
      bias_option()};
  if (dilates) options.push_back(window_option("dilation", "The step within a window", axes, 1));
  return options;
}

std::array<std::int64_t, 2> window_pair(const Options& options, const std::string& name) {
  const std::vector<std::int64_t> sizes = options.integers(name);
  return {sizes[0], sizes[1]};
}

std::int64_t span_of(std::int64_t kernel, std::int64_t dilation) {
  return ((kernel - 1) * dilation) + 1;
}

/// ", stride 2", and nothing for 1.
std::string unless_one(std::string_view name, std::int64_t value) {
  return value == 1 ? "" : fmt::format(", {} {}", name, value);
}

/// The ELU is left to the convolution, which fuses it.
Tensor pre_activated(const Tensor& input, const PreActivation& before) {
  return before.leaky_slope ? at::leaky_relu(input, *before.leaky_slope) : input;
}

const Register<Conv1d> conv1d_type;
const Register<ConvTranspose1d> conv_transpose1d_type;
const Register<Conv2d> conv2d_type;

}  // namespace

Padding same_padding(std::int64_t kernel, std::int64_t dilation, bool causal) {
  const std::int64_t overhang = span_of(kernel, dilation) - 1;
  const std::int64_t right = causal ? 0 : overhang / 2;
  return {overhang - right, right};
}

LayerSpec Conv1d::spec() {
  return {"conv1d", "Convolves [batch, channels, frames]",
          convolution_options(1, /*dilates=*/true)};
}

Conv1d::Conv1d(const Options& options, const Scope& scope)
    : Conv1d(scope, {.in = options.integer("in"),
                     .out = options.integer("out"),
                     .kernel = options.integer("kernel"),
                     .stride = options.integer("stride"),
                     .dilation = options.integer("dilation"),
                     .padding = {options.integer("padding"), options.integer("padding")},
                     .weights = {.bias = options.flag("bias")}}) {}

Conv1d::Conv1d(const Scope& scope, const Conv1dSettings& settings)
    : settings_(settings),
      weights_(scope, {settings.out, settings.in / settings.groups, settings.kernel}, settings.out,
               settings.weights) {
  settings_.weights = {};
  declare(
      scope,
      fmt::format("conv1d {} -> {}, kernel {}{}{}{}", settings.in, settings.out, settings.kernel,
                  unless_one("stride", settings.stride), unless_one("dilation", settings.dilation),
                  unless_one("groups", settings.groups)),
      Timing::window(span_of(settings.kernel, settings.dilation), settings.stride,
                     settings.padding.left));
}

Tensor Conv1d::convolve(const Tensor& input, Padding padding, const Tensor& addend,
                        const LayerCall& call) const {
  const std::int64_t stride = settings_.stride;
  if (settings_.whole_frames) padding.right += (stride - (input.size(-1) % stride)) % stride;
  return convolve_1d(pre_activated(input, settings_.before), weights_.weight(call), weights_.bias(),
                     {stride, settings_.dilation, padding, settings_.groups},
                     {settings_.before.elu, addend});
}

Tensor Conv1d::plus(const Tensor& input, const Tensor& addend, const LayerCall& call) const {
  return convolve(input, settings_.padding, addend, call);
}

Tensor Conv1d::same(const Tensor& input, bool causal, const Tensor& addend) const {
  return convolve(input, same_padding(settings_.kernel, settings_.dilation, causal), addend, {});
}

Tensor Conv1d::over_frames(const Tensor& frames) const {
  const bool is_linear = settings_.kernel * settings_.stride * settings_.groups == 1 &&
                         !settings_.before.elu && !settings_.before.leaky_slope &&
                         settings_.padding.left + settings_.padding.right == 0;
  if (is_linear) return at::linear(frames, weights_.weight().flatten(1), weights_.bias());
  return plus(frames.transpose(1, 2), {}).transpose(1, 2);
}

Value Conv1d::forward(const Value& input, const LayerCall& call) const {
  expect_window_axes(input.tensor(), 1);
  expect_width(input.tensor(), 1, settings_.in);
  const Padding& padding = settings_.padding;
  const Window window{
      span_of(settings_.kernel, settings_.dilation), settings_.stride,
      padding.left + padding.right + (settings_.whole_frames ? settings_.stride - 1 : 0)};
  return Value(plus(input.tensor(), {}, call)).with_lengths(lengths_after(input, {window}));
}

LayerSpec ConvTranspose1d::spec() {
  LayerSpec spec{"conv_transpose1d",
                 "Upsamples [batch, channels, frames] by a transposed convolution",
                 convolution_options(1, /*dilates=*/false)};
  std::ranges::find(spec.options, "padding", &OptionSpec::name)->help =
      "The frames that are cut off each end";
  return spec;
}

ConvTranspose1d::ConvTranspose1d(const Options& options, const Scope& scope)
    : ConvTranspose1d(scope, {.in = options.integer("in"),
                              .out = options.integer("out"),
                              .kernel = options.integer("kernel"),
                              .stride = options.integer("stride"),
                              .cut = {options.integer("padding"), options.integer("padding")},
                              .weights = {.bias = options.flag("bias")}}) {}

ConvTranspose1d::ConvTranspose1d(const Scope& scope, const ConvTranspose1dSettings& settings)
    : settings_(settings),
      weights_(scope, {settings.in, settings.out, settings.kernel}, settings.out,
               settings.weights) {
  settings_.weights = {};
  const auto [left, right] = settings.cut;
  const auto in_frames = [&](std::int64_t outputs) {
    return static_cast<double>(outputs) / static_cast<double>(settings.stride);
  };
  // A large cut on the right takes outputs away that only further input brings back.
  const std::int64_t ahead = left + settings.stride - 1 +
                             std::max<std::int64_t>(0, right + settings.stride - settings.kernel);
  declare(scope,
          fmt::format("conv_transpose1d {} -> {}, kernel {}{}", settings.in, settings.out,
                      settings.kernel, unless_one("stride", settings.stride)),
          {.upsampling = settings.stride,
           .past = in_frames(settings.kernel - 1 - left),
           .future = in_frames(ahead)});
}

Tensor ConvTranspose1d::cut_to(const Tensor& input, Cut cut, const LayerCall& call) const {
  return convolve_transposed_1d(pre_activated(input, settings_.before), weights_.weight(call),
                                weights_.bias(), settings_.stride, cut,
                                {.elu_before = settings_.before.elu});
}

Value ConvTranspose1d::forward(const Value& input, const LayerCall& call) const {
  expect_window_axes(input.tensor(), 1);
  expect_width(input.tensor(), 1, settings_.in);
  Value output = cut_to(input.tensor(), settings_.cut, call);
  const Lengths lengths = lengths_unless_along(input, 1);
  if (!lengths) return output;
  const Tensor missing = (input.tensor().size(2) - lengths.ends()) * settings_.stride;
  return output.with_lengths({(output.tensor().size(2) - missing).clamp_min(1), 2});
}

LayerSpec Conv2d::spec() {
  return {"conv2d",
          "Convolves [batch, channels, height, width]. A size is one number or [height, width]",
          convolution_options(2, /*dilates=*/true)};
}

Conv2d::Conv2d(const Options& options, const Scope& scope)
    : Conv2d(scope, {.in = options.integer("in"),
                     .out = options.integer("out"),
                     .kernel = window_pair(options, "kernel"),
                     .geometry = {.stride = window_pair(options, "stride"),
                                  .dilation = window_pair(options, "dilation"),
                                  .padding = window_pair(options, "padding")},
                     .weights = {.bias = options.flag("bias")}}) {}

Conv2d::Conv2d(const Scope& scope, const Conv2dSettings& settings)
    : settings_(settings),
      weights_(scope,
               {settings.out, settings.in, settings.kernel[settings.stores_transposed ? 1 : 0],
                settings.kernel[settings.stores_transposed ? 0 : 1]},
               settings.out, settings.weights) {
  settings_.weights = {};
  const auto& [stride, dilation, padding] = settings.geometry;
  declare(scope,
          fmt::format("conv2d {} -> {}, kernel {}x{}, stride {}x{}", settings.in, settings.out,
                      settings.kernel[0], settings.kernel[1], stride[0], stride[1]),
          Timing::window(span_of(settings.kernel[1], dilation[1]), stride[1], padding[1]));
}

Value Conv2d::forward(const Value& input, const LayerCall& call) const {
  expect_window_axes(input.tensor(), 2);
  expect_width(input.tensor(), 1, settings_.in);
  const Conv2dGeometry& geometry = settings_.geometry;
  const auto window = [&](std::size_t axis) {
    return Window{span_of(settings_.kernel[axis], geometry.dilation[axis]), geometry.stride[axis],
                  2 * geometry.padding[axis]};
  };
  const Tensor weight = weights_.weight(call);
  return Value(convolve_2d(input.tensor(),
                           settings_.stores_transposed ? weight.transpose(2, 3) : weight,
                           weights_.bias(), geometry, settings_.leaky_slope))
      .with_lengths(lengths_after(input, {window(0), window(1)}));
}

}  // namespace flowrun
