#include "nodes/models/layers/layer.h"

#include <ATen/ATen.h>
#include <fmt/format.h>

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

OptionSpec window_option(std::string name, std::string help, std::int64_t axes, Literal default_value,
                         double least) {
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

Lengths lengths_after_windows(const Value& input, const Options& options) {
  const Lengths lengths = lengths_unless_along(input, 1);
  if (!lengths || lengths.axis() == 0) return {};
  const auto size = [&](const char* name, std::int64_t otherwise) {
    return options.has(name) ? window_sizes(options, name).at(lengths.axis() - 2) : otherwise;
  };
  const std::int64_t kernel = size("kernel", 1);
  return lengths.windowed(((kernel - 1) * size("dilation", 1)) + 1, size("stride", kernel),
                          size("padding", 0));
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
