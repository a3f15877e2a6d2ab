#include "core/span.h"

#include <fmt/format.h>

namespace flowrun {

OptionSpec span_option(std::string name, std::string help, const Span& fallback,
                       const Range& range) {
  return {std::move(name), OptionKind::numbers, std::move(help),
          Literal::List{fallback[0], fallback[1]}, range};
}

Span span_from(const Options& options, std::string_view name) {
  const std::vector<double> ends = options.numbers(name);
  return {ends.at(0), ends.at(1)};
}

void check_span(const Options& options, const std::string& name, SpanEnds ends,
                const Complain& complain) {
  if (!options.has(name)) return;
  const std::vector<double> pair = options.numbers(name);
  if (pair.size() == 2 && (ends == SpanEnds::differ ? pair[0] < pair[1] : pair[0] <= pair[1]))
    return;
  complain(name, fmt::format("{} = {} is no rising pair", name, options.literal(name).brief()),
           "give the lowest and the highest value, in that order");
}

}  // namespace flowrun
