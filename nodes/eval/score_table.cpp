#include "nodes/eval/score_table.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "core/report.h"
#include "runtime/csv.h"

namespace flowrun {
namespace {

std::string score_text(double number, int digits = 6) {
  return fmt::format("{:.{}g}", number, digits);
}

std::string cell_text(const Value& value, int digits) {
  if (value.absent()) return {};
  if (value.is_one_number()) return score_text(value.number(), digits);
  if (value.is_text()) return csv_cell(value.text());
  if (value.is_list() && value.list().size() == 1) return cell_text(value.list()[0], digits);
  throw InputError(fmt::format("a cell takes one number or text, not {}; use a batch of size 1",
                               value.describe()));
}

}  // namespace

ScoreTable::ScoreTable(std::vector<std::string> columns, std::string by, int digits)
    : columns_(std::move(columns)), by_(std::move(by)), digits_(digits) {
  std::vector<std::string> headings(columns_.size());
  std::ranges::transform(columns_, headings.begin(), csv_cell);
  csv_ = as_csv({headings});
}

void ScoreTable::add(const std::vector<Value>& cells, const std::vector<NamedValue>& totals) {
  std::vector<std::string> row(cells.size());
  std::ranges::transform(cells, row.begin(),
                         [&](const Value& cell) { return cell_text(cell, digits_); });
  csv_ += as_csv({row});
  const std::string name =
      by_.empty() ? "" : row[std::ranges::find(columns_, by_) - columns_.begin()];
  if (index_of(groups_, name) < 0) groups_.push_back({name});
  Group& group = groups_[index_of(groups_, name)];
  ++group.rows;
  for (std::size_t column = 0; column < cells.size(); ++column) {
    if (!cells[column].is_one_number() || columns_[column] == by_) continue;
    Mean& mean = group.means[columns_[column]];
    mean.sum += cells[column].number();
    ++mean.count;
  }
  for (const auto& [column, total] : totals) {
    if (!total.absent()) group.means[column] = {total.number(), 1};
  }
}

TextRows ScoreTable::summary() const {
  TextRows rows = {{csv_cell(by_), "files"}};
  for (const Group& group : groups_) rows.push_back({group.name, std::to_string(group.rows)});
  for (const std::string& column : columns_) {
    const auto has_numbers = [&](const Group& group) { return group.means.contains(column); };
    if (std::ranges::none_of(groups_, has_numbers)) continue;
    rows[0].push_back(csv_cell(column));
    for (std::size_t index = 0; index < groups_.size(); ++index) {
      const auto mean = groups_[index].means.find(column);
      rows[index + 1].push_back(
          has_numbers(groups_[index]) ? score_text(mean->second.sum / mean->second.count) : "");
    }
  }
  for (auto& row : rows) {
    if (by_.empty()) row.erase(row.begin());
  }
  return rows;
}

std::string as_csv(const TextRows& rows) {
  std::string text;
  for (const auto& row : rows) text += fmt::format("{}\n", fmt::join(row, ","));
  return text;
}

}  // namespace flowrun
