#include "runtime/model_parts.h"

#include <fmt/format.h>

#include <algorithm>

#include "core/text.h"

namespace flowrun {

bool lies_in_part(const std::string& tensor, const std::string& part) {
  return tensor.starts_with(part) && (tensor.size() == part.size() || tensor[part.size()] == '.');
}

void expect_part(const std::string& part, const Location& where,
                 const std::vector<ModelTensor>& parameters) {
  const auto is_inside = [&](const ModelTensor& one) { return lies_in_part(one.name, part); };
  if (std::ranges::any_of(parameters, is_inside)) return;
  throw InputError(
      fmt::format("{}: no parameter's name starts with {}{}", where.str(), in_quotes(part),
                  parameters.empty() ? "" : "; one is '" + parameters.front().name + "'"));
}

void expect_part(const std::string& part, const Location& where,
                 const std::vector<ModelTensor>& parameters, const Options& optimizer) {
  const auto holds_it = [&](const std::string& frozen) { return lies_in_part(part, frozen); };
  if (!optimizer.has("frozen") || std::ranges::none_of(optimizer.texts("frozen"), holds_it))
    expect_part(part, where, parameters);
}

}  // namespace flowrun
