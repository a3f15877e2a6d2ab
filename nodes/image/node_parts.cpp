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

RandomBox::RandomBox(const Options& options)
    : area_(span_from(options, "area")), aspect_(span_from(options, "aspect")) {}

OptionSpec RandomBox::area_option(std::string help, const Span& default_value) {
  return span_option("area", std::move(help), default_value, {0, 1, true});
}

OptionSpec RandomBox::aspect_option() {
  return span_option("aspect", "The part's width over its height is drawn from this range",
                     {0.75, 4.0 / 3}, between(0.01, 100));
}

OptionSpec probability_option(double default_value) {
  return {"probability", OptionKind::number, "How often an item is changed", default_value,
          between(0, 1)};
}

NodeSpec with_image_checks(NodeSpec spec, std::vector<std::string> spans) {
  spec.check = [spans = std::move(spans)](const Options& options, const auto& /*wires*/,
                                          const ReportError& report_error) {
    for (const std::string& name : spans)
      check_span(options, name, SpanEnds::may_be_equal, report_error);
    if (!options.has("size")) return;
    constexpr std::int64_t longest = 8192;
    const Literal::List sides = one_or_many(options.literal("size"));
    const auto is_side = [](const Literal& side) {
      return side.is<std::int64_t>() && side.number() >= 1 && side.number() <= longest;
    };
    if (!sides.empty() && sides.size() <= 2 && std::ranges::all_of(sides, is_side)) return;
    report_error("size", "size cannot be " + options.literal("size").brief(),
                 fmt::format("give [height, width] or one number, each from 1 to {}", longest));
  };
  return spec;
}

}  // namespace flowrun
