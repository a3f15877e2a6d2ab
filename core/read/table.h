#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "core/literal.h"
#include "core/report.h"

// A graph file in memory is a Literal table. These read and edit one.
namespace flowrun {

Literal located(Literal value, const Location& where);

/// Nothing for null, or for a value that is no table.
const Literal::Table& entries_of(const Literal* table);
std::vector<std::string> keys_of(const Literal* table);
const Literal::Entry* find_entry(const Literal* table, std::string_view key);

/// The elements of a list, or the value alone.
Literal::List one_or_many(const Literal& value);

/// The value under `key`, added last as none if it is new. Makes `table` a table if it is none yet.
Literal& slot(Literal& table, const std::string& key, const Location& where = {});
Literal& slot_at(Literal& table, const std::vector<std::string>& path, const Location& where = {});
void erase_key(Literal& table, std::string_view key);

/// Reports a value that is no table. `what` names it.
bool expect_table(const Literal& value, std::string_view what, Report& report);

/// Reports each key of the table that is not allowed, as an unknown `kind`. Returns the allowed
/// keys that these were probably meant to be, so that nobody also reports them as missing.
std::vector<std::string> check_keys(const Literal& table, const std::vector<std::string>& allowed,
                                    std::string_view kind, Report& report);

bool holds(const std::vector<std::string>& names, std::string_view name);

}  // namespace flowrun
