#include "core/read/words.h"

#include <fmt/format.h>

#include <algorithm>

#include "core/expr/tokens.h"
#include "core/read/table.h"
#include "core/text.h"

namespace flowrun {

bool check_name(const std::string& name, const Location& where, std::string_view kind,
                const std::vector<std::string>& reserved, Report& report) {
  constexpr std::size_t longest = 100;
  const bool keyword = named_constant(name) || name == "and" || name == "or" || name == "not";
  if (keyword || holds(reserved, name)) {
    report.error(where,
                 fmt::format("{} is a reserved word and cannot name {}", in_quotes(name), kind),
                 "choose another name");
  } else if (!is_identifier(name) || name.size() > longest) {
    report.error(
        where, fmt::format("{} cannot name {}", in_quotes(name), kind),
        fmt::format("use up to {} letters, digits and underscores, and start with a letter",
                    longest));
  } else {
    return true;
  }
  return false;
}

Literal as_declaration(const Literal& param) {
  const auto declares = [](const Literal::Entry& entry) { return holds(param_keys, entry.key); };
  if (std::ranges::any_of(entries_of(&param), declares)) return param;
  return located(Literal::Table{{"default", param, param.where}}, param.where);
}

}  // namespace flowrun
