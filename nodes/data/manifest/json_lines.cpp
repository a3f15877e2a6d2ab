#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "core/text.h"
#include "nodes/data/manifest/lines.h"
#include "nodes/data/names.h"

namespace flowrun {
namespace {

/// Picks the path and the wanted fields out of one object. Building the whole object instead would
/// take twice as long.
class JsonRow : public nlohmann::json_sax<nlohmann::json> {
 public:
  explicit JsonRow(const std::vector<std::string>& keys) : cells(keys.size()), keys_(&keys) {}

  bool null() override { return true; }
  bool boolean(bool value) override { return keep(value); }
  bool number_integer(number_integer_t value) override { return keep(value); }
  bool number_unsigned(number_unsigned_t value) override { return keep(value); }
  bool number_float(number_float_t value, const string_t& /*text*/) override { return keep(value); }
  bool binary(binary_t& /*value*/) override { return false; }
  bool start_object(std::size_t /*size*/) override { return enter(); }
  bool start_array(std::size_t /*size*/) override { return depth_ > 0 && enter(); }
  bool end_object() override { return --depth_ >= 0; }
  bool end_array() override { return --depth_ >= 0; }

  bool string(string_t& value) override {
    if (depth_ == 1 && key_rank_ > 0 && key_rank_ >= path_rank_) {
      ambiguous = key_rank_ == path_rank_ && value != path;
      path_rank_ = key_rank_;
      path = value;
    }
    return keep(value);
  }

  bool key(string_t& title) override {
    if (depth_ != 1) return true;
    const std::string key = column_key(title);
    key_rank_ = path_key_rank(key);
    field_ = std::ranges::find(*keys_, key) - keys_->begin();
    if (field_ < cells.size()) title_ = title;
    return true;
  }

  bool parse_error(std::size_t position, const std::string& /*token*/,
                   const nlohmann::json::exception& /*error*/) override {
    error_column = position;
    return false;
  }

  std::string path;
  bool ambiguous = false;
  std::vector<std::string> cells;  ///< As JSON.
  std::vector<std::pair<std::size_t, std::string>>
      nested;  ///< Cells still to fill, and their keys.
  std::size_t error_column = 1;

 private:
  template <class Scalar>
  bool keep(const Scalar& value) {
    if (depth_ == 1 && field_ < cells.size()) cells[field_] = nlohmann::json(value).dump();
    return depth_ > 0;
  }

  bool enter() {
    if (depth_++ == 1 && field_ < cells.size()) nested.emplace_back(field_, title_);
    return true;
  }

  const std::vector<std::string>* keys_;
  std::int64_t depth_ = 0;
  std::size_t field_ = 0;
  std::string title_;
  int key_rank_ = 0;
  int path_rank_ = 0;
};

/// Python writes NaN and Infinity, which JSON does not have. They become null.
std::string without_non_finite(std::string line) {
  if (line.find("NaN") == std::string::npos && line.find("Infinity") == std::string::npos) {
    return line;
  }
  std::string result;
  bool in_text = false;
  for (std::string_view rest = line; !rest.empty();) {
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

JsonRow read_json_row(const std::string& line, const std::vector<std::string>& keys,
                      const ManifestLines& lines) {
  JsonRow row(keys);
  if (!nlohmann::json::sax_parse(line, &row)) {
    lines.fail(lines.number(),
               fmt::format("{} is not a JSON object (see column {}); put one whole object on each "
                           "line, as in {{\"path\": \"a.wav\"}}",
                           in_quotes(line), row.error_column));
  }
  if (row.path.empty() || row.ambiguous || row.path.find('\0') != std::string::npos) {
    lines.fail(
        lines.number(),
        fmt::format("{} in {}; give the file under the key \"path\"",
                    row.ambiguous ? "two keys name a file" : "no file is named", in_quotes(line)));
  }
  if (row.nested.empty()) return row;
  const nlohmann::json whole = parse_shallow_json(line);
  if (!whole.is_object()) lines.fail(lines.number(), "its values are nested too deeply");
  for (const auto& [field, title] : row.nested) row.cells[field] = whole.at(title).dump();
  return row;
}

/// Tells a column of numbers, as in a table, although some or all of them stand in quotes.
struct ColumnKind {
  void add(std::string_view cell) {
    if (cell.size() >= 2 && cell.starts_with('"')) cell = cell.substr(1, cell.size() - 2);
    const bool is_number = !has_other && parse_cell_number(cell).is_number();
    has_number = has_number || is_number;
    has_other = has_other || (!is_number && !marks_missing_number(cell));
  }

  bool has_number = false;
  bool has_other = false;
};

}  // namespace

FileTable parse_json_lines(ManifestLines& lines, const ManifestRequest& request) {
  std::vector<std::string> keys(request.fields.size());
  std::ranges::transform(request.fields, keys.begin(), column_key);
  FileTable table;
  table.columns.assign(keys.size(), FileTable::Column::json);
  std::vector<ColumnKind> kinds(keys.size());
  for (std::string line; lines.take(line);) {
    if (trim_spaces(line).empty()) continue;
    const JsonRow row = read_json_row(without_non_finite(to_utf8(line)), keys, lines);
    table.add(row.path, FileTable::unseen, row.cells);
    for (std::size_t i = 0; i < kinds.size(); ++i) kinds[i].add(row.cells[i]);
  }
  for (std::size_t i = 0; i < kinds.size(); ++i) {
    if (kinds[i].has_number && !kinds[i].has_other)
      table.columns[i] = FileTable::Column::json_number;
  }
  return table;
}

}  // namespace flowrun
