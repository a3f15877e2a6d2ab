#include "nodes/audio/augmentation.h"

#include <fmt/format.h>

#include "nodes/audio/signal/items.h"

namespace flowrun {

std::vector<double> AmountDraw::operator()(Call& call) const {
  const BatchShare& share = call.share();
  const std::int64_t items = std::ssize(valid_lengths(call.in("audio")));
  std::vector<double> amounts(share.global_count(items));
  for (double& amount : amounts) {
    const double drawn = call.random().uniform(range_.front(), range_.back());
    amount = call.random().uniform() < probability_ ? drawn : unchanged_;
  }
  std::vector<double> own;
  for (std::int64_t item = 0; item < items; ++item) own.push_back(amounts[share.global_row(item)]);
  return own;
}

NodeSpec augmentation_spec(std::string type, std::string help,
                           const std::vector<OptionSpec>& ranges) {
  NodeSpec spec{
      .type = std::move(type),
      .help = std::move(help),
      .inputs = {audio_port({.name = "audio", .help = "The audio to change"})},
      .outputs =
          per_item({audio_port({.name = "audio", .help = "The changed audio, of the same shape"})}),
      .options = ranges};
  spec.options.push_back({"probability", OptionKind::number, "The chance that an item is changed",
                          1.0, between(0, 1)});
  spec.check = [ranges](const Options& options, const auto& /*wires*/,
                        const ReportError& report_error) {
    for (const OptionSpec& range : ranges) {
      const std::vector<double> ends = options.numbers(range.name);
      if (!ends.empty() && ends.size() <= 2 && ends.front() <= ends.back()) continue;
      report_error(range.name, fmt::format("{} is no range", options.literal(range.name).str()),
                   fmt::format("give the lowest and the highest value, as in {} = {}", range.name,
                               range.default_value.str()));
    }
  };
  return spec;
}

OptionSpec amount_option(std::string name, std::string help, double low, double high,
                         const Range& range) {
  return {std::move(name), OptionKind::numbers, std::move(help), Literal::List{low, high}, range};
}

}  // namespace flowrun
