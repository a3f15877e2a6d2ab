#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "core/spec.h"
#include "runtime/model.h"

namespace flowrun {

/// Throws InputError for an input that does not fit. The input's padding is zeros, and the result
/// has the lengths that its items would have alone.
using StockLayer = std::function<Value(const Value& input, const MethodCall& call)>;

/// A kind of layer that a `layers` model may list.
struct LayerType {
  std::string name;
  /// Where `in` is left out, it is the `out` or `in` of the nearest layer above that has one.
  std::vector<OptionSpec> options;
  std::function<StockLayer(const Options& options, const Scope& scope)> build;
  std::function<void(const Options& options, const ReportError& report_error)> check = {};
  bool hides_width = false;  ///< The next layer's `in` depends on the data.
};

std::vector<LayerType> weighted_layer_types();
std::vector<LayerType> norm_layer_types();
std::vector<LayerType> weightless_layer_types();

OptionSpec in_option();
OptionSpec out_option();

/// An option with a value for each of a window's 1 or 2 axes. One number may stand for both.
OptionSpec window_option(std::string name, std::string help, std::int64_t axes, Literal default_value,
                         double least = 1);
/// Such an option's values.
std::vector<std::int64_t> window_sizes(const Options& options, const std::string& name);

/// The input's lengths, unless time is this axis. A layer that mixes a fixed number of places along
/// time has no use for them.
Lengths lengths_unless_along(const Value& input, std::int64_t axis);
/// The lengths after windows over the axes from 2 on, with the options `kernel`, `stride`,
/// `padding` and `dilation`.
Lengths lengths_after_windows(const Value& input, const Options& options);

/// Throws InputError unless the input is [batch, channels] followed by that many axes.
void expect_window_axes(const Tensor& input, std::int64_t axes);
/// Throws InputError unless the input has that axis, and `in` is its size.
void expect_width(const Tensor& input, std::int64_t axis, std::int64_t width);

}  // namespace flowrun
