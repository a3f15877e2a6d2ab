#include "core/read/table.h"

#include <fmt/format.h>

#include <algorithm>

#include "core/text.h"

namespace flowrun {

Literal located(Literal value, const Location& where) {
  value.where = where;
  return value;
}

const Literal::Table& entries_of(const Literal* table) {
  static const Literal::Table nothing;
  return table != nullptr && table->is<Literal::Table>() ? table->as<Literal::Table>() : nothing;
}

std::vector<std::string> keys_of(const Literal* table) {
  std::vector<std::string> keys;
  for (const Literal::Entry& entry : entries_of(table)) keys.push_back(entry.key);
  return keys;
}

const Literal::Entry* find_entry(const Literal* table, std::string_view key) {
  const Literal::Table& entries = entries_of(table);
  const auto found = std::ranges::find(entries, key, &Literal::Entry::key);
  return found == entries.end() ? nullptr : &*found;
}

Literal::List one_or_many(const Literal& value) {
  return value.is<Literal::List>() ? value.as<Literal::List>() : Literal::List(1, value);
}

Literal& slot(Literal& table, const std::string& key, const Location& where) {
  if (!table.is<Literal::Table>()) table = located(Literal::Table{}, where);
  auto& entries = table.as<Literal::Table>();
  const auto found = std::ranges::find(entries, key, &Literal::Entry::key);
  if (found != entries.end()) return found->value;
  entries.push_back({key, located({}, where), where});
  return entries.back().value;
}

Literal& slot_at(Literal& table, const std::vector<std::string>& path, const Location& where) {
  Literal* value = &table;
  for (const std::string& key : path) value = &slot(*value, key, where);
  return *value;
}

void erase_key(Literal& table, std::string_view key) {
  if (!table.is<Literal::Table>()) return;
  std::erase_if(table.as<Literal::Table>(),
                [&](const Literal::Entry& entry) { return entry.key == key; });
}

bool expect_table(const Literal& value, std::string_view what, Report& report) {
  if (value.is<Literal::Table>()) return true;
  report.error(value.where, fmt::format("{} must be a table, not {}", what, value.brief()),
               "write { key = value }, or a [header] in single brackets with keys below it");
  return false;
}

std::vector<std::string> check_keys(const Literal& table, const std::vector<std::string>& allowed,
                                    std::string_view kind, Report& report) {
  std::vector<std::string> meant;
  for (const Literal::Entry& entry : entries_of(&table)) {
    if (holds(allowed, entry.key)) continue;
    report.error(entry.key_where, fmt::format("there is no {} {}", kind, in_quotes(entry.key)),
                 suggestion(entry.key, allowed));
    meant.push_back(closest(entry.key, allowed));
  }
  return meant;
}

bool holds(const std::vector<std::string>& names, std::string_view name) {
  return std::ranges::find(names, name) != names.end();
}

}  // namespace flowrun
