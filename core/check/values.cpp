#include "core/check/values.h"

#include <fmt/format.h>

#include <cmath>
#include <filesystem>

#include "core/environment.h"
#include "core/read/table.h"
#include "core/text.h"

namespace flowrun {
namespace {

std::string describe(const Range& range) {
  std::string low = fmt::format("{} {}", range.above_min ? "above" : "at least", range.min);
  const std::string high = fmt::format("at most {}", range.max);
  if (std::isinf(range.max)) return low;
  return std::isinf(range.min) ? high : low + " and " + high;
}

class ValueChecker {
 public:
  ValueChecker(const OptionSpec& spec, Report& report) : spec_(spec), report_(report) {}

  bool check(Literal& value, OptionKind kind) {
    switch (kind) {
      case OptionKind::flag:
        return value.is<bool>() ||
               refuse(value, "true or false", "write it in lower case, without quotes");
      case OptionKind::integer:
      case OptionKind::number:
        return number(value, kind == OptionKind::integer);
      case OptionKind::integers:
        return list(value, OptionKind::integer);
      case OptionKind::numbers:
        return list(value, OptionKind::number);
      case OptionKind::texts:
      case OptionKind::models:
        return list(value, OptionKind::text);
      case OptionKind::number_table:
        return table(value, OptionKind::number);
      case OptionKind::model_map:
        return table(value, OptionKind::text);
      case OptionKind::schedule:
      case OptionKind::paths:
      case OptionKind::layers:
      case OptionKind::any:
        return true;
      default:
        return text(value);
    }
  }

 private:
  bool refuse(const Literal& value, const std::string& expected, std::string fix) {
    report_.error(value.where,
                  fmt::format("{} must be {}, not {}", spec_.name, expected, value.brief()),
                  std::move(fix));
    return false;
  }

  [[nodiscard]] std::string meaning() const {
    return spec_.help.empty() ? "" : fmt::format("change it ({}: {})", spec_.name, spec_.help);
  }

  bool number(Literal& value, bool whole) {
    const std::string expected = whole ? "an integer" : "a number";
    if (value.is<std::string>()) {
      return refuse(value, expected,
                    "write a number without quotes, or \"${...}\" to compute one from params");
    }
    if (!value.is_number() || std::isnan(value.number())) return refuse(value, expected, meaning());
    const double number = value.number();
    const Range& range = spec_.range;
    if (number < range.min || number > range.max || (range.above_min && number == range.min)) {
      return refuse(value, describe(range), meaning());
    }
    if (!whole) {
      value.data = number;
    } else if (value.is<double>()) {
      if (number != std::floor(number) || std::abs(number) >= 0x1p63) {
        return refuse(value, expected, "round it; inside ${...}, // divides to an integer");
      }
      value.data = static_cast<std::int64_t>(number);
    }
    return true;
  }

  bool text(const Literal& value) {
    if (!value.is<std::string>()) return refuse(value, "text", "put it in quotes");
    const auto& written = value.as<std::string>();
    if (spec_.choices.empty() || holds(spec_.choices, written)) return true;
    report_.error(value.where, fmt::format("{} cannot be {}", spec_.name, value.brief()),
                  suggestion(written, spec_.choices));
    return false;
  }

  bool list(Literal& value, OptionKind kind) {
    if (!value.is<Literal::List>())
      return refuse(value, "a list", fmt::format("write [{}]", value.brief()));
    bool sound = true;
    for (Literal& element : value.as<Literal::List>()) sound = check(element, kind) && sound;
    return sound;
  }

  bool table(Literal& value, OptionKind kind) {
    if (!expect_table(value, spec_.name, report_)) return false;
    bool sound = true;
    for (Literal::Entry& entry : value.as<Literal::Table>())
      sound = check(entry.value, kind) && sound;
    return sound;
  }

  const OptionSpec& spec_;
  Report& report_;
};

std::string absolute_path(std::string text) {
  if (text.empty() || text == "-" || text.starts_with("builtin:") || text.starts_with("hf:"))
    return text;
  if (text == "~" || text.starts_with("~/"))
    text.replace(0, 1, environment_variable("HOME").value_or("~"));
  const std::filesystem::path path = text;
  std::error_code error;
  std::filesystem::path result = path.is_absolute() ? "" : std::filesystem::current_path(error);
  // Only a leading ".." can be resolved by its name: a later one may follow a symbolic link.
  bool leading = !result.empty();
  for (const std::filesystem::path& part : path) {
    if (part.empty() || part == ".") continue;
    leading = leading && part == "..";
    result = leading ? result.parent_path() : result / part;
  }
  return result;
}

}  // namespace

std::optional<Literal> checked_value(const Literal& value, const OptionSpec& spec, Report& report) {
  Literal result = value;
  if (!ValueChecker(spec, report).check(result, spec.kind)) return std::nullopt;
  return result;
}

bool check_paths(const Literal& value, const std::string& name, Report& report) {
  bool sound = true;
  for (const Literal& element : one_or_many(value)) {
    const Literal* path = element.find("path");
    if ((path != nullptr ? *path : element).is<std::string>()) continue;
    report.error(
        element.where, fmt::format("{} must be a path, not {}", name, element.brief()),
        "write a path in quotes, or a list of paths or of { path = ..., weight = ... } tables");
    sound = false;
  }
  return sound;
}

Literal absolute_paths(Literal value) {
  if (value.is<std::string>()) {
    value.data = absolute_path(value.as<std::string>());
  } else if (value.is<Literal::List>()) {
    for (Literal& element : value.as<Literal::List>()) element = absolute_paths(std::move(element));
  } else if (const Literal* path = value.find("path")) {
    slot(value, "path") = absolute_paths(*path);
    if (const Literal* root = value.find("root")) slot(value, "root") = absolute_paths(*root);
  }
  return value;
}

}  // namespace flowrun
