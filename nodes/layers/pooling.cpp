#include <ATen/ATen.h>
#include <fmt/format.h>

#include "core/diagnostic.h"
#include "nodes/layers/function_layer.h"
#include "nodes/layers/layer_parts.h"

namespace flowrun {
namespace {

void check_pool(const Options& options, const std::vector<std::string>& /*wires*/,
                const ReportError& report_error) {
  const auto fits = [](std::int64_t padding, std::int64_t kernel) { return padding <= kernel / 2; };
  if (std::ranges::equal(window_sizes(options, "padding"), window_sizes(options, "kernel"), fits))
    return;
  report_error("padding",
               fmt::format("padding = {} is more than half of kernel = {}",
                           options.literal("padding").str(), options.literal("kernel").str()),
               "lower it");
}

std::vector<std::int64_t> pool_strides(const Options& options) {
  return window_sizes(options, options.has("stride") ? "stride" : "kernel");
}

std::vector<Window> pool_windows(const Options& options) {
  std::vector<Window> windows;
  for (const std::int64_t kernel : window_sizes(options, "kernel")) {
    const std::size_t axis = windows.size();
    windows.push_back(
        {kernel, pool_strides(options)[axis], 2 * window_sizes(options, "padding")[axis]});
  }
  return windows;
}

Timing pool_timing(const Options& options) {
  const Window last = pool_windows(options).back();
  return Timing::window(last.span, last.stride, last.padding / 2);
}

using PoolFunction = Tensor (*)(const Tensor& input, at::IntArrayRef kernel, at::IntArrayRef stride,
                                at::IntArrayRef padding);

void add_pool(std::string type, std::string_view takes, std::int64_t axes, double neutral,
              PoolFunction pool) {
  OptionSpec stride =
      window_option("stride", "The step between windows; `kernel` when left out", axes, {});
  stride.optional = true;
  add_function_layer(
      {std::move(type),
       fmt::format("Takes the {} of each window of [batch, channels, {}]", takes,
                   axes == 1 ? "frames" : "height, width"),
       {window_option("kernel", "The size of its windows", axes, {}), stride,
        window_option("padding", "The padding at each end", axes, 0, /*least=*/0)},
       check_pool},
      [axes, neutral, pool](const Value& input, const Options& options, const LayerCall& /*call*/) {
        expect_window_axes(input.tensor(), axes);
        const Tensor filled = lengths_unless_along(input, 1).filled(input.tensor(), neutral);
        return Value(pool(filled, window_sizes(options, "kernel"), pool_strides(options),
                          window_sizes(options, "padding")))
            .with_lengths(lengths_after(input, pool_windows(options)));
      },
      pool_timing);
}

/// [batch, channels, all other axes as one]
Tensor channel_rows(const Tensor& input) {
  if (input.dim() < 3) throw InputError("it needs [batch, channels] and at least one more axis");
  return input.flatten(2);
}

Value global_max_pool(const Value& input, const Options& /*options*/, const LayerCall& /*call*/) {
  const Tensor filled = lengths_unless_along(input, 1).filled(input.tensor(), below_all);
  return std::get<0>(channel_rows(filled).max(2));
}

Value global_avg_pool(const Value& input, const Options& /*options*/, const LayerCall& /*call*/) {
  const Tensor tensor = input.tensor();
  const Tensor means = channel_rows(tensor).mean(2);
  const Lengths lengths = lengths_unless_along(input, 1);
  if (!lengths) return means;
  return means * tensor.size(lengths.axis()) /
         lengths.ends_beside(tensor).flatten(1).amax(1, /*keepdim=*/true).clamp_min(1);
}

struct PoolTypes {
  PoolTypes() noexcept {
    using X = const Tensor&;
    using Sizes = at::IntArrayRef;
    add_pool("max_pool1d", "maximum", 1, below_all,
             [](X x, Sizes k, Sizes s, Sizes p) { return at::max_pool1d(x, k, s, p); });
    add_pool("max_pool2d", "maximum", 2, below_all,
             [](X x, Sizes k, Sizes s, Sizes p) { return at::max_pool2d(x, k, s, p); });
    add_pool("avg_pool1d", "mean", 1, 0,
             [](X x, Sizes k, Sizes s, Sizes p) { return at::avg_pool1d(x, k, s, p); });
    add_pool("avg_pool2d", "mean", 2, 0,
             [](X x, Sizes k, Sizes s, Sizes p) { return at::avg_pool2d(x, k, s, p); });
    add_function_layer(
        {"global_max_pool", "Takes each channel's maximum, which gives [batch, channels]"},
        global_max_pool);
    add_function_layer(
        {"global_avg_pool", "Takes each channel's mean, which gives [batch, channels]"},
        global_avg_pool);
  }
};

const PoolTypes pool_types;

}  // namespace

}  // namespace flowrun
