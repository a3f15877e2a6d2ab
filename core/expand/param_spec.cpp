#include "core/expand/param_spec.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "core/check/values.h"
#include "core/expr/host.h"
#include "core/read/table.h"
#include "core/read/words.h"

namespace flowrun {
namespace {

OptionKind kind_of_param(const ParamSpec& param, const Literal& value) {
  if (param.type == "flag") return OptionKind::flag;
  if (param.type == "integer") return OptionKind::integer;
  if (param.type == "text") return OptionKind::text;
  const bool ranged = !std::isinf(param.range.min) || !std::isinf(param.range.max);
  const bool is_float = param.type == "any" && ranged && !value.is<std::int64_t>();
  if (param.type == "number" || is_float) return OptionKind::number;
  return param.type == "any" && value.is<std::int64_t>() ? OptionKind::integer : OptionKind::any;
}

bool is_a_choice(const ParamSpec& param, const Literal& value, Report& report) {
  const auto matches = [&](const Literal& choice) { return host::equal(choice, value); };
  if (param.choices.empty() || std::ranges::any_of(param.choices, matches)) return true;
  const auto plain = [](const Literal& one) {
    return one.is<std::string>() ? one.as<std::string>() : one.str();
  };
  std::vector<std::string> choices;
  for (const Literal& choice : param.choices) choices.push_back(plain(choice));
  report.error(value.where, fmt::format("{} cannot be {}", param.name, value.brief()),
               value.is<std::string>() ? suggestion(plain(value), choices)
                                       : "choose from: " + listed(choices));
  return false;
}

}  // namespace

std::optional<Literal> ParamSpec::check(const Literal& value, Report& report) const {
  if (type == "path" && !check_paths(value, name, report)) return std::nullopt;
  if (type == "list" && !value.is<Literal::List>()) {
    report.error(value.where, fmt::format("{} must be a list, not {}", name, value.brief()),
                 "put it in brackets, as in [1, 2]");
    return std::nullopt;
  }
  if (!is_a_choice(*this, value, report)) return std::nullopt;
  return checked_value(
      value, {.name = name, .kind = kind_of_param(*this, value), .help = help, .range = range},
      report);
}

ParamSpec read_param_spec(const Literal::Entry& param, Report& report) {
  const Literal declaration = as_declaration(param.value);
  // `fact` alone makes no declaration, so that a table value may have such a key.
  std::vector<std::string> keys = param_keys;
  keys.emplace_back("fact");
  if (!check_keys(declaration, keys, "key of a param named", report).empty())
    report.excused.insert(param.key);
  const auto read = [&](const OptionSpec& key) {
    const Literal* value = declaration.find(key.name);
    return value == nullptr ? key.default_value
                            : checked_value(*value, key, report).value_or(key.default_value);
  };
  ParamSpec spec{.name = param.key, .where = param.key_where};
  spec.type = read({"type",
                    OptionKind::text,
                    "",
                    "any",
                    {},
                    {"flag", "integer", "number", "text", "path", "list", "any"}})
                  .as<std::string>();
  spec.help = read({"help", OptionKind::text, "", ""}).as<std::string>();
  read({"fact", OptionKind::text});
  spec.default_value = read({"default"});
  spec.optional = read({"optional", OptionKind::flag, "", false}).as<bool>();
  spec.choices = one_or_many(read({"choices", OptionKind::any, "", Literal::List{}}));
  spec.range.min = read({"min", OptionKind::number, "", spec.range.min}).number();
  spec.range.max = read({"max", OptionKind::number, "", spec.range.max}).number();
  return spec;
}

}  // namespace flowrun
