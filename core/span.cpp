#include "core/span.h"

#include <fmt/format.h>

namespace flowrun {

OptionSpec span_option(std::string name, std::string help, const Span& default_value,
                       const Range& range) {
  return {std::move(name), OptionKind::numbers, std::move(help),
          Literal::List{default_value[0], default_value[1]}, range};
}

Span span_from(const Options& options, std::string_view name) {
  const std::vector<double> ends = options.numbers(name);
  return {ends.at(0), ends.at(1)};
}

void check_span(const Options& options, const std::string& name, SpanEnds ends,
                const ReportError& report_error) {
  if (!options.has(name)) return;
  const std::vector<double> pair = options.numbers(name);
  if (pair.size() == 2 && (ends == SpanEnds::differ ? pair[0] < pair[1] : pair[0] <= pair[1]))
    return;
  report_error(name, fmt::format("{} = {} is no rising pair", name, options.literal(name).brief()),
               "give the lowest and the highest value, in that order");
}

}  // namespace flowrun
