#include <ATen/ATen.h>

#include "nodes/layers/conv_weights.h"
#include "nodes/layers/convolution.h"
#include "nodes/layers/lstm.h"
#include "nodes/models/layers/layer.h"

namespace flowrun {
namespace {

OptionSpec bias_option() { return {"bias", OptionKind::flag, "Adds a learned offset", true}; }

std::vector<OptionSpec> convolution_options(std::int64_t axes, bool dilates) {
  std::vector<OptionSpec> options = {
      in_option(),
      out_option(),
      window_option("kernel", "The size of its filters", axes, {}),
      window_option("stride", "The step between windows", axes, 1),
      window_option("padding", "Zeros at each end", axes, 0, /*least=*/0),
      bias_option()};
  if (dilates) options.push_back(window_option("dilation", "The step within a window", axes, 1));
  return options;
}

ConvWeights layer_weights(const Options& options, const Scope& scope, at::IntArrayRef shape) {
  return {scope, shape, options.integer("out"), {.bias = options.flag("bias")}};
}

std::array<std::int64_t, 2> window_pair(const Options& options, const std::string& name) {
  const std::vector<std::int64_t> sizes = options.integers(name);
  return {sizes[0], sizes[1]};
}

StockLayer build_linear(const Options& options, const Scope& scope) {
  const std::int64_t in = options.integer("in");
  const ConvWeights weights = layer_weights(options, scope, {options.integer("out"), in});
  return [=](const Value& value, const MethodCall& /*call*/) {
    const Tensor input = value.tensor();
    expect_width(input, -1, in);
    return Value(at::linear(input, weights.weight(), weights.bias()))
        .with_lengths(lengths_unless_along(value, -1));
  };
}

StockLayer build_conv1d(const Options& options, const Scope& scope) {
  const std::int64_t in = options.integer("in");
  const ConvWeights weights =
      layer_weights(options, scope, {options.integer("out"), in, options.integer("kernel")});
  const Conv1dGeometry geometry{
      .stride = options.integer("stride"),
      .dilation = options.integer("dilation"),
      .padding = {options.integer("padding"), options.integer("padding"), Padding::Mode::zeros}};
  return [=](const Value& value, const MethodCall& /*call*/) {
    const Tensor input = value.tensor();
    expect_window_axes(input, 1);
    expect_width(input, 1, in);
    return Value(convolve_1d(input, weights.weight(), weights.bias(), geometry))
        .with_lengths(lengths_after_windows(value, options));
  };
}

StockLayer build_conv_transpose1d(const Options& options, const Scope& scope) {
  const std::int64_t in = options.integer("in");
  const ConvWeights weights =
      layer_weights(options, scope, {in, options.integer("out"), options.integer("kernel")});
  const std::int64_t stride = options.integer("stride");
  const Cut cut{options.integer("padding"), options.integer("padding")};
  return [=](const Value& value, const MethodCall& /*call*/) {
    const Tensor input = value.tensor();
    expect_window_axes(input, 1);
    expect_width(input, 1, in);
    Value output = convolve_transposed_1d(input, weights.weight(), weights.bias(), stride, cut);
    const Lengths lengths = lengths_unless_along(value, 1);
    if (!lengths) return output;
    const Tensor missing = (input.size(2) - lengths.ends()) * stride;
    return output.with_lengths({(output.tensor().size(2) - missing).clamp_min(1), 2});
  };
}

StockLayer build_conv2d(const Options& options, const Scope& scope) {
  const std::int64_t in = options.integer("in");
  const auto [height, width] = window_pair(options, "kernel");
  const ConvWeights weights =
      layer_weights(options, scope, {options.integer("out"), in, height, width});
  const Conv2dGeometry geometry{.stride = window_pair(options, "stride"),
                                .dilation = window_pair(options, "dilation"),
                                .padding = window_pair(options, "padding")};
  return [=](const Value& value, const MethodCall& /*call*/) {
    const Tensor input = value.tensor();
    expect_window_axes(input, 2);
    expect_width(input, 1, in);
    return Value(convolve_2d(input, weights.weight(), weights.bias(), geometry))
        .with_lengths(lengths_after_windows(value, options));
  };
}

/// Takes the axes in a convolution's order, so that either may follow the other.
StockLayer build_lstm(const Options& options, const Scope& scope) {
  const std::int64_t in = options.integer("in");
  const Lstm lstm(scope, in, options.integer("layers"), /*zero_biases=*/false);
  return [=](const Value& value, const MethodCall& /*call*/) {
    const Tensor input = value.tensor();
    expect_window_axes(input, 1);
    expect_width(input, 1, in);
    return Value(lstm(input.permute({2, 0, 1})).permute({1, 2, 0}))
        .with_lengths(lengths_unless_along(value, 1));
  };
}

}  // namespace

std::vector<LayerType> weighted_layer_types() {
  return {{"linear", {in_option(), out_option(), bias_option()}, build_linear},
          {"conv1d", convolution_options(1, /*dilates=*/true), build_conv1d},
          {"conv2d", convolution_options(2, /*dilates=*/true), build_conv2d},
          {"conv_transpose1d", convolution_options(1, /*dilates=*/false), build_conv_transpose1d},
          {"lstm",
           {in_option(), {"layers", OptionKind::integer, "LSTMs in a row", 1, between(1, 64)}},
           build_lstm}};
}

}  // namespace flowrun
