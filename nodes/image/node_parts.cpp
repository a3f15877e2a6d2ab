#include "nodes/image/node_parts.h"

#include <fmt/format.h>

#include <algorithm>

#include "core/diagnostic.h"
#include "core/read/table.h"

namespace flowrun {

Tensor image_bytes(const Value& value, std::int64_t channels) {
  const Tensor image = value.tensor();
  if (image.dim() == 3 && image.scalar_type() == at::kByte && image.numel() > 0 &&
      (channels == 0 || image.size(0) == channels))
    return image;
  throw InputError(
      fmt::format("it takes bytes [{}, height, width], as `load_image` yields them, but got {}",
                  channels == 0 ? "channels" : std::to_string(channels), value.describe()));
}

OptionSpec size_option(std::string help) {
  return {.name = "size", .help = std::move(help) + ": [height, width], or one number for both"};
}

ImageSize size_from(const Options& options) {
  const Literal::List sides = one_or_many(options.literal("size"));
  return {sides.front().as<std::int64_t>(), sides.back().as<std::int64_t>()};
}

OptionSpec span_option(std::string name, std::string help, const Span& fallback,
                       const Range& range) {
  return {std::move(name), OptionKind::numbers, std::move(help),
          Literal::List{fallback[0], fallback[1]}, range};
}

Span span_from(const Options& options, std::string_view name) {
  const std::vector<double> ends = options.numbers(name);
  return {ends.at(0), ends.at(1)};
}

OptionSpec probability_option(double fallback) {
  return {"probability", OptionKind::number, "How often an item is changed", fallback,
          between(0, 1)};
}

NodeSpec with_image_checks(NodeSpec spec, std::vector<std::string> spans) {
  spec.check = [spans = std::move(spans)](const Options& options, const auto& /*wires*/,
                                          const Complain& complain) {
    for (const std::string& name : spans) {
      const std::vector<double> ends = options.numbers(name);
      if (ends.size() == 2 && ends[0] <= ends[1]) continue;
      complain(name, fmt::format("{} cannot be {}", name, options.literal(name).brief()),
               "give the lowest and the highest value");
    }
    if (!options.has("size")) return;
    constexpr std::int64_t longest = 8192;
    const Literal::List sides = one_or_many(options.literal("size"));
    const auto is_side = [](const Literal& side) {
      return side.is<std::int64_t>() && side.number() >= 1 && side.number() <= longest;
    };
    if (!sides.empty() && sides.size() <= 2 && std::ranges::all_of(sides, is_side)) return;
    complain("size", "size cannot be " + options.literal("size").brief(),
             fmt::format("give [height, width] or one number, each from 1 to {}", longest));
  };
  return spec;
}

}  // namespace flowrun
