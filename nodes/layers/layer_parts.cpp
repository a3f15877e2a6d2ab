#include "nodes/layers/layer_parts.h"

#include <ATen/ATen.h>
#include <fmt/format.h>

#include "core/diagnostic.h"

namespace flowrun {
namespace {

constexpr Range layer_width_range = between(1, 1'000'000);

}  // namespace

OptionSpec in_option() {
  return {
      "in", OptionKind::integer, "The channels or features that it takes", {}, layer_width_range};
}

OptionSpec out_option() {
  return {
      "out", OptionKind::integer, "The channels or features that it gives", {}, layer_width_range};
}

std::vector<OptionSpec> weight_options() {
  return {{"bias", OptionKind::flag, "Adds a learned offset", true},
          {"weight_norm", OptionKind::flag,
           "Learns the weight as a length `weight_g` and a direction `weight_v`", false},
          {"spectral_norm", OptionKind::flag, "Divides the weight by its largest singular value",
           false}};
}

ConvWeightSettings read_weight_options(const Options& options) {
  return {.weight_norm = options.flag("weight_norm"),
          .bias = options.flag("bias"),
          .spectral_norm = options.flag("spectral_norm")};
}

void check_weight_options(const Options& options, const std::vector<std::string>& /*wires*/,
                          const ReportError& report_error) {
  if (options.flag("weight_norm") && options.flag("spectral_norm"))
    report_error("spectral_norm", "it cannot have both weight_norm and spectral_norm",
                 "keep one of them");
}

OptionSpec window_option(std::string name, std::string help, std::int64_t axes,
                         Literal default_value, double least) {
  return {std::move(name), axes == 1 ? OptionKind::integer : OptionKind::integers, std::move(help),
          std::move(default_value), between(least, 65536)};
}

std::vector<std::int64_t> window_sizes(const Options& options, const std::string& name) {
  if (options.literal(name).is<Literal::List>()) return options.integers(name);
  return {options.integer(name)};
}

Lengths lengths_unless_along(const Value& input, std::int64_t axis) {
  const Lengths& lengths = input.lengths();
  if (!lengths) return {};
  axis = at::maybe_wrap_dim(axis, lengths.ends().dim());
  if (lengths.axis() == axis) return {};
  return {lengths.ends().amax(axis, /*keepdim=*/true), lengths.axis()};
}

Lengths lengths_after(const Value& input, const std::vector<Window>& windows) {
  const Lengths lengths = lengths_unless_along(input, 1);
  if (!lengths || lengths.axis() == 0) return {};
  const Window& window = windows.at(lengths.axis() - 2);
  return lengths.windowed(window.span - window.padding, window.stride, 0);
}

void expect_window_axes(const Tensor& input, std::int64_t axes) {
  if (input.dim() == axes + 2) return;
  throw InputError(axes == 1 ? "it needs [batch, channels, frames]"
                             : "it needs [batch, channels, height, width]");
}

void expect_width(const Tensor& input, std::int64_t axis, std::int64_t width) {
  if (input.dim() < 2) throw InputError("it needs a batch axis and at least one more");
  if (input.size(axis) == width) return;
  throw InputError(fmt::format("it has in = {}, but {} has size {}", width,
                               axis == 1 ? "axis 1" : "the last axis", input.size(axis)));
}

}  // namespace flowrun
