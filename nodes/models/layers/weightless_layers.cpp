#include <ATen/ATen.h>
#include <fmt/format.h>

#include <algorithm>
#include <limits>

#include "nodes/models/layers/layer.h"
#include "runtime/expr/padded_functions.h"
#include "runtime/transfer.h"

namespace flowrun {
namespace {

constexpr double below_all = -std::numeric_limits<double>::infinity();

/// A layer that is a function of its input and options alone.
LayerType function_layer(std::string name, std::vector<OptionSpec> declared,
                         const std::function<Value(const Value&, const Options&)>& function) {
  return {std::move(name), std::move(declared),
          [function](const Options& options, const Scope& /*scope*/) -> StockLayer {
            return [function, options](const Value& input, const MethodCall& /*call*/) {
              return function(input, options);
            };
          }};
}

LayerType function_layer(std::string name, Tensor (*function)(const Tensor&)) {
  return function_layer(std::move(name), {}, [function](const Value& x, const Options&) {
    return x.with(function(x.tensor()));
  });
}

LayerType hiding_width(LayerType type) {
  type.hides_width = true;
  return type;
}

void check_pool(const Options& options, const ReportError& report_error) {
  const auto fits = [](std::int64_t padding, std::int64_t kernel) { return padding <= kernel / 2; };
  if (std::ranges::equal(window_sizes(options, "padding"), window_sizes(options, "kernel"), fits)) {
    return;
  }
  report_error("padding",
           fmt::format("padding = {} is more than half of kernel = {}",
                       options.literal("padding").str(), options.literal("kernel").str()),
           "lower it");
}

using PoolFunction = Tensor (*)(const Tensor& input, at::IntArrayRef kernel, at::IntArrayRef stride,
                                at::IntArrayRef padding);

LayerType pool_layer(std::string name, std::int64_t axes, double neutral, PoolFunction pool) {
  OptionSpec stride = window_option("stride", "The step; `kernel` when left out", axes, {});
  stride.optional = true;
  LayerType type = function_layer(
      std::move(name),
      {window_option("kernel", "The size of its windows", axes, {}), stride,
       window_option("padding", "Added at each end", axes, 0, /*least=*/0)},
      [axes, neutral, pool](const Value& input, const Options& options) {
        expect_window_axes(input.tensor(), axes);
        const Tensor filled = lengths_unless_along(input, 1).filled(input.tensor(), neutral);
        return Value(pool(filled, window_sizes(options, "kernel"),
                          window_sizes(options, options.has("stride") ? "stride" : "kernel"),
                          window_sizes(options, "padding")))
            .with_lengths(lengths_after_windows(input, options));
      });
  type.check = check_pool;
  return type;
}

/// [batch, channels, all other axes as one]
Tensor channel_rows(const Tensor& input) {
  if (input.dim() < 3) throw InputError("it needs [batch, channels] and at least one more axis");
  return input.flatten(2);
}

Value global_max_pool(const Value& input, const Options& /*options*/) {
  const Tensor filled = lengths_unless_along(input, 1).filled(input.tensor(), below_all);
  return std::get<0>(channel_rows(filled).max(2));
}

Value global_avg_pool(const Value& input, const Options& /*options*/) {
  const Tensor tensor = input.tensor();
  const Tensor means = channel_rows(tensor).mean(2);
  const Lengths lengths = lengths_unless_along(input, 1);
  if (!lengths) return means;
  return means * tensor.size(lengths.axis()) /
         lengths.ends_beside(tensor).flatten(1).amax(1, /*keepdim=*/true).clamp_min(1);
}

Value softmax_layer(const Value& input, const Options& options) {
  const std::int64_t axis = options.integer("axis");
  const bool in_time = input.padded() && !lengths_unless_along(input, axis);
  const Tensor scores =
      in_time ? input.lengths().filled(input.tensor(), below_all) : input.tensor();
  return input.with(at::softmax(scores, axis));
}

Value transpose_layer(const Value& input, const Options& options) {
  const std::vector<std::int64_t> axes = options.integers("axes");
  return rearrange_padded("transpose", {input, axes[0], axes[1]},
                          input.tensor().transpose(axes[0], axes[1]));
}

Value flatten_layer(const Value& input, const Options& /*options*/) {
  return rearrange_padded("reshape", {input}, input.tensor().flatten(1));
}

StockLayer build_dropout(const Options& options, const Scope& /*scope*/) {
  return [p = options.number("p")](const Value& value, const MethodCall& call) {
    if (!call.training || p == 0) return value;
    const Tensor input = value.tensor();
    const Tensor kept = to_device(call.random.uniform(input.sizes(), 0, 1) >= p, input.device());
    return value.with(input * (kept.to(input.options()) / (1 - p)));
  };
}

void check_dropout(const Options& options, const ReportError& report_error) {
  if (options.number("p") == 1) report_error("p", "p = 1 drops everything", "take less, such as 0.5");
}

OptionSpec axis_option(std::string name, OptionKind kind, std::string help, Literal default_value) {
  return {std::move(name), kind, std::move(help), std::move(default_value), between(-8, 8)};
}

}  // namespace

std::vector<LayerType> weightless_layer_types() {
  using X = const Tensor&;
  using With = const Options&;
  using Sizes = at::IntArrayRef;
  return {function_layer("relu", [](X x) { return at::relu(x); }),
          function_layer("leaky_relu",
                         {{"slope", OptionKind::number, "Below zero", 0.01, between(0, 1)}},
                         [](const Value& x, With options) {
                           return x.with(at::leaky_relu(x.tensor(), options.number("slope")));
                         }),
          function_layer("elu", [](X x) { return at::elu(x); }),
          function_layer("gelu", [](X x) { return at::gelu(x); }),
          function_layer("silu", [](X x) { return at::silu(x); }),
          function_layer("tanh", [](X x) { return at::tanh(x); }),
          function_layer("sigmoid", [](X x) { return at::sigmoid(x); }),
          function_layer("softmax",
                         {axis_option("axis", OptionKind::integer, "The axis that sums to 1", 1)},
                         softmax_layer),
          pool_layer("max_pool1d", 1, below_all,
                     [](X x, Sizes k, Sizes s, Sizes p) { return at::max_pool1d(x, k, s, p); }),
          pool_layer("max_pool2d", 2, below_all,
                     [](X x, Sizes k, Sizes s, Sizes p) { return at::max_pool2d(x, k, s, p); }),
          pool_layer("avg_pool1d", 1, 0,
                     [](X x, Sizes k, Sizes s, Sizes p) { return at::avg_pool1d(x, k, s, p); }),
          pool_layer("avg_pool2d", 2, 0,
                     [](X x, Sizes k, Sizes s, Sizes p) { return at::avg_pool2d(x, k, s, p); }),
          function_layer("global_max_pool", {}, global_max_pool),
          function_layer("global_avg_pool", {}, global_avg_pool),
          {"dropout",
           {{"p", OptionKind::number, "The share that training sets to zero", 0.5, between(0, 1)}},
           build_dropout,
           check_dropout},
          hiding_width(function_layer("flatten", {}, flatten_layer)),
          function_layer(
              "transpose",
              {axis_option("axes", OptionKind::integers, "The two to swap", Literal::List{1, 2})},
              transpose_layer)};
}

}  // namespace flowrun
