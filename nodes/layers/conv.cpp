#include "nodes/layers/conv.h"

#include <ATen/ATen.h>
#include <fmt/format.h>

#include <cmath>

#include "core/diagnostic.h"
#include "nodes/layers/layer_parts.h"
#include "runtime/registry.h"

namespace flowrun {
namespace {

void check_convolution(const Options& options, const std::vector<std::string>& wires,
                       const ReportError& report_error) {
  check_weight_options(options, wires, report_error);
  const std::int64_t groups = options.integer("groups");
  if (options.integer("in") % groups != 0 || options.integer("out") % groups != 0) {
    report_error("groups",
                 fmt::format("groups = {} does not divide both in = {} and out = {}", groups,
                             options.integer("in"), options.integer("out")),
                 "take a common divisor");
  }
  const Literal& padding = options.literal("padding");
  const bool is_count = padding.is_number() && padding.number() >= 0 && padding.number() <= 65536 &&
                        padding.number() == std::floor(padding.number());
  if (is_count || options.literal("kernel").is<Literal::List>()) return;
  if (!padding.is<std::string>() ||
      (options.text("padding") != "same" && options.text("padding") != "causal")) {
    report_error("padding", "padding cannot be " + padding.brief(),
                 R"(write a number from 0 to 65536, "same" or "causal")");
  } else if (options.integer("kernel") < options.integer("stride")) {
    report_error(
        "padding",
        fmt::format("padding = {} needs a kernel no shorter than the stride", padding.brief()),
        "write a number");
  }
}

LayerSpec convolution_spec(std::string type, std::string help, std::int64_t axes, bool dilates) {
  std::vector<OptionSpec> options = {
      in_option(),
      out_option(),
      window_option("kernel", "The size of its filters", axes, {}),
      window_option("stride", "The step between windows", axes, 1),
      axes > 1
          ? window_option("padding", "The zeros at each end", axes, 0, /*least=*/0)
          : OptionSpec{"padding", OptionKind::any,
                       R"(The zeros at each end. With "same" or "causal", only the stride changes the length)",
                       0},
      {"groups", OptionKind::integer, "The channels fall into this many groups, which do not mix",
       1, at_least(1)}};
  if (dilates) options.push_back(window_option("dilation", "The step within a window", axes, 1));
  for (OptionSpec& option : weight_options()) options.push_back(std::move(option));
  return {std::move(type), std::move(help), std::move(options), check_convolution};
}

/// The option `padding` of a window that is `overhang` frames longer than its stride.
Padding read_padding(const Options& options, std::int64_t overhang) {
  if (options.literal("padding").is_number()) {
    const auto each = static_cast<std::int64_t>(options.number("padding"));
    return {each, each};
  }
  const std::int64_t left = options.text("padding") == "causal" ? overhang : overhang / 2;
  return {left, overhang - left};
}

Cut read_cut(const Options& options) {
  const Padding ends = read_padding(options, options.integer("kernel") - options.integer("stride"));
  return {ends.right, ends.left};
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

OnnxValue pre_activated(const OnnxValue& input, const PreActivation& before) {
  if (before.leaky_slope) return input.op("LeakyRelu", {}, {{"alpha", *before.leaky_slope}});
  return before.elu ? input.op("Elu") : input;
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
  return convolution_spec("conv1d", "Convolves [batch, channels, frames]", 1, /*dilates=*/true);
}

Conv1d::Conv1d(const Options& options, const Scope& scope)
    : Conv1d(scope, {.in = options.integer("in"),
                     .out = options.integer("out"),
                     .kernel = options.integer("kernel"),
                     .stride = options.integer("stride"),
                     .dilation = options.integer("dilation"),
                     .groups = options.integer("groups"),
                     .padding = read_padding(
                         options, span_of(options.integer("kernel"), options.integer("dilation")) -
                                      options.integer("stride")),
                     .whole_frames = !options.literal("padding").is_number(),
                     .weights = read_weight_options(options)}) {}

Conv1d::Conv1d(const Scope& scope, const Conv1dSettings& settings)
    : settings_(settings),
      weights_(scope, {settings.out, settings.in / settings.groups, settings.kernel}, settings.out,
               settings.weights) {
  settings_.weights = {};
  Timing timing = Timing::window(span_of(settings.kernel, settings.dilation), settings.stride,
                                 settings.padding.left);
  timing.mirrors = settings.padding.mode == Padding::Mode::reflect;
  declare(
      scope,
      fmt::format("conv1d {} -> {}, kernel {}{}{}{}", settings.in, settings.out, settings.kernel,
                  unless_one("stride", settings.stride), unless_one("dilation", settings.dilation),
                  unless_one("groups", settings.groups)),
      timing);
}

Tensor Conv1d::convolve(const Tensor& input, Padding padding, const Tensor& addend,
                        const LayerCall& call) const {
  const std::int64_t stride = settings_.stride;
  if (settings_.whole_frames) padding.right += (stride - (input.size(-1) % stride)) % stride;
  return convolve_1d(pre_activated(input, settings_.before), weights_.weight(call), weights_.bias(),
                     {stride, settings_.dilation, padding, settings_.groups},
                     {settings_.before.elu, addend, settings_.winograd});
}

Tensor Conv1d::plus(const Tensor& input, const Tensor& addend, const LayerCall& call) const {
  return probe()(convolve(input, settings_.padding, addend, call));
}

Tensor Conv1d::same(const Tensor& input, bool causal, const Tensor& addend) const {
  return probe()(
      convolve(input, same_padding(settings_.kernel, settings_.dilation, causal), addend, {}));
}

Tensor Conv1d::over_frames(const Tensor& frames) const {
  const bool is_linear = settings_.kernel * settings_.stride * settings_.groups == 1 &&
                         !settings_.before.elu && !settings_.before.leaky_slope &&
                         settings_.padding.left + settings_.padding.right == 0;
  if (is_linear) return probe()(at::linear(frames, weights_.weight().flatten(1), weights_.bias()));
  return plus(frames.transpose(1, 2), {}).transpose(1, 2);
}

Value Conv1d::forward(const Value& input, const LayerCall& call) const {
  expect_window_axes(input.tensor(), 1);
  expect_width(input.tensor(), 1, settings_.in);
  const Padding& padding = settings_.padding;
  const Window window{
      span_of(settings_.kernel, settings_.dilation), settings_.stride,
      padding.left + padding.right + (settings_.whole_frames ? settings_.stride - 1 : 0)};
  const std::int64_t period = settings_.whole_frames ? settings_.stride : 1;
  const bool ends_differ =
      input.padded() && padding.mode != Padding::Mode::zeros && padding.right + period > 1;
  const Tensor output =
      ends_differ ? convolve_1d(pre_activated(
                                    pad_each_item(input.tensor(), input.lengths(), padding, period),
                                    settings_.before),
                                weights_.weight(call), weights_.bias(),
                                {settings_.stride, settings_.dilation, {}, settings_.groups},
                                {settings_.before.elu})
                  : plus(input.tensor(), {}, call);
  return Value(output).with_lengths(lengths_after(input, {window}));
}

OnnxValue Conv1d::to_onnx(const OnnxValue& input) const {
  return pad_ends(pre_activated(input, settings_.before), settings_.in, settings_.padding,
                  settings_.whole_frames ? settings_.stride : 1)
      .op("Conv", {weights_.weight(), weights_.bias()},
          {{"strides", std::vector{settings_.stride}},
           {"dilations", std::vector{settings_.dilation}},
           {"group", settings_.groups}});
}

LayerSpec ConvTranspose1d::spec() {
  LayerSpec spec = convolution_spec(
      "conv_transpose1d", "Upsamples [batch, channels, frames] by a transposed convolution", 1,
      /*dilates=*/false);
  std::ranges::find(spec.options, "padding", &OptionSpec::name)->help =
      R"(The frames that are cut off each end. With "same" or "causal", the stride multiplies the length)";
  return spec;
}

ConvTranspose1d::ConvTranspose1d(const Options& options, const Scope& scope)
    : ConvTranspose1d(scope, {.in = options.integer("in"),
                              .out = options.integer("out"),
                              .kernel = options.integer("kernel"),
                              .stride = options.integer("stride"),
                              .groups = options.integer("groups"),
                              .cut = read_cut(options),
                              .weights = read_weight_options(options)}) {}

ConvTranspose1d::ConvTranspose1d(const Scope& scope, const ConvTranspose1dSettings& settings)
    : settings_(settings),
      weights_(scope, {settings.in, settings.out / settings.groups, settings.kernel}, settings.out,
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
           .future = in_frames(ahead),
           .mirrors = false});
}

Tensor ConvTranspose1d::cut_to(const Tensor& input, Cut cut, const LayerCall& call) const {
  if (settings_.groups > 1) {
    const Tensor signal = settings_.before.elu ? at::elu(input) : input;
    const Tensor all =
        at::conv_transpose1d(pre_activated(signal, settings_.before), weights_.weight(call),
                             weights_.bias(), settings_.stride, 0, 0, settings_.groups);
    return probe()(all.slice(-1, cut.left, all.size(-1) - cut.right));
  }
  return probe()(convolve_transposed_1d(
      pre_activated(input, settings_.before), weights_.weight(call), weights_.bias(),
      settings_.stride, cut, {.elu_before = settings_.before.elu, .winograd = settings_.winograd}));
}

OnnxValue ConvTranspose1d::cut_to(const OnnxValue& input, Cut cut) const {
  OnnxValue signal = pre_activated(input, settings_.before);
  if (input.graph().keeps_state()) {
    if (cut.left > 0) throw InputError("only a causal model can keep a state");
    const std::int64_t overlapping = (settings_.kernel - 1) / settings_.stride;
    signal = pad_ends(signal, settings_.in, {.left = overlapping});
    cut.left = overlapping * settings_.stride;
  }
  return signal.op("ConvTranspose", {weights_.weight(), weights_.bias()},
                   {{"strides", std::vector{settings_.stride}},
                    {"pads", std::vector{cut.left, cut.right}},
                    {"group", settings_.groups}});
}

OnnxValue ConvTranspose1d::to_onnx(const OnnxValue& input) const {
  return cut_to(input, settings_.cut);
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
  return convolution_spec(
      "conv2d",
      "Convolves [batch, channels, height, width]. A size is one number or [height, width]", 2,
      /*dilates=*/true);
}

Conv2d::Conv2d(const Options& options, const Scope& scope)
    : Conv2d(scope, {.in = options.integer("in"),
                     .out = options.integer("out"),
                     .kernel = window_pair(options, "kernel"),
                     .geometry = {.stride = window_pair(options, "stride"),
                                  .dilation = window_pair(options, "dilation"),
                                  .padding = window_pair(options, "padding"),
                                  .groups = options.integer("groups")},
                     .weights = read_weight_options(options)}) {}

Conv2d::Conv2d(const Scope& scope, const Conv2dSettings& settings)
    : settings_(settings),
      weights_(scope,
               {settings.out, settings.in / settings.geometry.groups,
                settings.kernel[settings.stores_transposed ? 1 : 0],
                settings.kernel[settings.stores_transposed ? 0 : 1]},
               settings.out, settings.weights) {
  settings_.weights = {};
  const auto& [stride, dilation, padding, groups] = settings.geometry;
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
  Tensor weight = weights_.weight(call);
  if (settings_.stores_transposed) weight = weight.transpose(2, 3);
  const Tensor output =
      convolve_2d(input.tensor(), weight, weights_.bias(), geometry, {settings_.leaky_slope});
  return Value(output).with_lengths(lengths_after(input, {window(0), window(1)}));
}

}  // namespace flowrun
