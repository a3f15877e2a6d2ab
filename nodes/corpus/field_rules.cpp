#include "nodes/corpus/field_rules.h"

#include <fmt/format.h>

#include <algorithm>

#include "core/read/table.h"
#include "core/text.h"

namespace flowrun {

std::string field_text(const Literal& value) {
  if (value.is<std::string>()) return value.as<std::string>();
  return value.is<double>() ? fmt::format("{}", value.as<double>()) : value.str();
}

std::vector<std::string> field_texts(const Literal& values) {
  std::vector<std::string> texts;
  for (const Literal& value : one_or_many(values)) {
    if (!value.is<std::string>() && !value.is_number() && !value.is<bool>()) return {};
    texts.push_back(field_text(value));
  }
  return texts;
}

FieldFilter::FieldFilter(const std::vector<FieldRule>& rules,
                         const std::vector<std::string>& fields) {
  for (const FieldRule& rule : rules) {
    const auto column = std::ranges::find(fields, rule.field) - fields.begin();
    tests_.push_back({rule, static_cast<std::size_t>(column)});
    for (const std::string& value : rule.values) tests_.back().was_met[value] = false;
  }
}

bool FieldFilter::passes(const std::vector<Literal>& values) {
  bool passed = true;
  for (Test& test : tests_) {
    test.example = field_text(values.at(test.column));
    const auto listed = test.was_met.find(test.example);
    const bool is_listed = listed != test.was_met.end();
    if (is_listed) listed->second = true;
    passed = passed && is_listed == test.rule.keeps;
  }
  return passed;
}

std::vector<std::string> FieldFilter::unmet_values() const {
  std::vector<std::string> messages;
  for (const Test& test : tests_) {
    for (const auto& [value, was_met] : test.was_met) {
      if (was_met) continue;
      messages.push_back(fmt::format("`{}` lists the {} {}, which no file has; one has {}",
                                     test.rule.keeps ? "keep" : "drop", printable(test.rule.field),
                                     in_quotes(value), in_quotes(test.example)));
    }
  }
  return messages;
}

}  // namespace flowrun
