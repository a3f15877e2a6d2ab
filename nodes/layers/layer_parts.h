#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "core/spec.h"
#include "nodes/layers/conv_weights.h"
#include "runtime/model.h"

namespace flowrun {

// What the layers of this folder share: options, checks of their inputs, and lengths.

/// What padding is filled with so that it is never the greatest.
inline constexpr double below_all = -std::numeric_limits<double>::infinity();

OptionSpec in_option();
OptionSpec out_option();
/// `bias`, `weight_norm` and `spectral_norm`, and what they say.
std::vector<OptionSpec> weight_options();
ConvWeightSettings read_weight_options(const Options& options);
void check_weight_options(const Options& options, const std::vector<std::string>& wires,
                          const ReportError& report_error);

/// An option with a value for each of a window's 1 or 2 axes. One number may stand for both.
OptionSpec window_option(std::string name, std::string help, std::int64_t axes,
                         Literal default_value, double least = 1);
/// Such an option's values.
std::vector<std::int64_t> window_sizes(const Options& options, const std::string& name);

/// The input's lengths, unless time is this axis. A layer that mixes a fixed number of places along
/// time has no use for them.
Lengths lengths_unless_along(const Value& input, std::int64_t axis);
/// The lengths after these windows, one for each of the axes from 2 on.
struct Window {
  std::int64_t span = 1;
  std::int64_t stride = 1;
  std::int64_t padding = 0;  ///< At both ends together.
};
Lengths lengths_after(const Value& input, const std::vector<Window>& windows);

/// Throws InputError unless the input is [batch, channels] followed by that many axes.
void expect_window_axes(const Tensor& input, std::int64_t axes);
/// Throws InputError unless the input has that axis, and `in` is its size.
void expect_width(const Tensor& input, std::int64_t axis, std::int64_t width);

}  // namespace flowrun
