#include "nodes/io/file_table.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstring>
#include <nlohmann/json.hpp>

namespace flowrun {
namespace {

template <class Number>
bool parse_whole_text(std::string_view text, Number& number) {
  const char* const end = std::to_address(text.end());
  const auto result = std::from_chars(std::to_address(text.begin()), end, number);
  return result.ec == std::errc() && result.ptr == end;
}

Literal json_scalar(const nlohmann::json& value) {
  if (value.is_null()) return {};
  if (value.is_boolean()) return value.get<bool>();
  if (value.is_string()) return value.get<std::string>();
  if (value.is_number()) return parse_cell_number(value.dump());
  return value.dump();
}

Literal read_cell(FileTable::Column column, const std::string& cell) {
  if (column == FileTable::Column::text) return cell;
  if (column == FileTable::Column::absent || cell.empty()) return {};
  if (column == FileTable::Column::json) return json_field(parse_shallow_json(cell));
  std::string number = cell;
  if (column == FileTable::Column::json_number) std::erase(number, '"');
  std::ranges::replace(number, ',', '.');
  return parse_cell_number(number);
}

}  // namespace

void FileTable::add(std::string_view name, std::int64_t bytes,
                    const std::vector<std::string>& cells, std::string_view segment) {
  constexpr std::size_t block_size = 1U << 18U;
  std::size_t needed = name.size() + segment.size() + 2;
  for (const std::string& cell : cells) needed += cell.size() + 1;
  if (blocks_.empty() || blocks_.back().size() + needed > blocks_.back().capacity()) {
    blocks_.emplace_back().reserve(std::max(needed, block_size));
  }
  std::string& block = blocks_.back();
  rows_.push_back({block.data() + block.size(), bytes});
  block.append(name).push_back('\0');
  block.append(segment).push_back('\0');
  for (const std::string& cell : cells) block.append(cell).push_back('\0');
}

void FileTable::rename(const std::function<std::string(std::string_view)>& new_name) {
  FileTable renamed;
  renamed.columns = columns;
  renamed.rows_.reserve(rows_.size());
  for (std::int64_t row = 0; row < size(); ++row) {
    if (blocks_.size() > 1 && rows_[row].text == blocks_[1].data()) blocks_.pop_front();
    renamed.add(new_name(name(row)), bytes(row), cells(row), segment(row));
  }
  *this = std::move(renamed);
}

void FileTable::sort() {
  std::ranges::stable_sort(rows_, [](const Row& one, const Row& other) {
    return std::strcmp(one.text, other.text) < 0;
  });
}

std::string FileTable::strip_common_folder() {
  if (rows_.empty()) return {};
  std::string_view common = name(0);
  for (const Row& row : rows_) {
    const std::string_view text = row.text;
    common = {common.begin(), std::ranges::mismatch(common, text).in1};
  }
  common = common.substr(0, common.rfind('/') + 1);
  for (Row& row : rows_) row.text += common.size();
  return std::string(common);
}

std::optional<std::int64_t> FileTable::find(std::string_view name) const {
  const auto found = std::ranges::lower_bound(
      rows_, name, {}, [](const Row& row) { return std::string_view(row.text); });
  if (found == rows_.end() || found->text != name) return std::nullopt;
  return found - rows_.begin();
}

std::string_view FileTable::segment(std::int64_t row) const {
  return rows_[row].text + name(row).size() + 1;
}

std::vector<std::string> FileTable::cells(std::int64_t row) const {
  std::vector<std::string> cells(columns.size());
  const char* text = rows_[row].text + name(row).size() + 1;
  for (std::string& cell : cells) {
    text += std::strlen(text) + 1;
    cell = text;
  }
  return cells;
}

std::vector<Literal> FileTable::fields(std::int64_t row) const {
  std::vector<Literal> fields;
  for (const std::string& cell : cells(row)) {
    fields.push_back(read_cell(columns[fields.size()], cell));
  }
  return fields;
}

Literal parse_cell_number(std::string_view text) {
  if (text.starts_with('+')) text.remove_prefix(1);
  if (text.size() > 1 && text[0] == '0' && text[1] >= '0' && text[1] <= '9') return {};
  if (std::int64_t whole = 0; parse_whole_text(text, whole)) return whole;
  if (double real = 0; parse_whole_text(text, real) && std::isfinite(real)) return real;
  return {};
}

Literal json_field(const nlohmann::json& value) {
  if (!value.is_array()) return json_scalar(value);
  Literal::List elements;
  for (const nlohmann::json& element : value) elements.push_back(json_scalar(element));
  return elements;
}

std::string without_non_finite(std::string json) {
  if (json.find("NaN") == std::string::npos && json.find("Infinity") == std::string::npos) {
    return json;
  }
  std::string result;
  bool in_text = false;
  for (std::string_view rest = json; !rest.empty();) {
    std::string_view taken = rest.substr(0, in_text && rest[0] == '\\' ? 2 : 1);
    in_text = in_text != (taken == "\"");
    for (const std::string_view word : {"NaN", "Infinity", "-Infinity"}) {
      if (!in_text && rest.starts_with(word)) taken = word;
    }
    result += taken.size() > 2 ? "null" : taken;
    rest.remove_prefix(taken.size());
  }
  return result;
}

nlohmann::json parse_shallow_json(std::string_view text) {
  constexpr int max_depth = 64;
  bool too_deep = false;
  const auto keep = [&](int depth, auto /*event*/, const auto& /*value*/) {
    too_deep = too_deep || depth > max_depth;
    return !too_deep;
  };
  nlohmann::json value = nlohmann::json::parse(text, keep, false);
  if (too_deep) value = nlohmann::json::value_t::discarded;
  return value;
}

}  // namespace flowrun
