#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/literal.h"

namespace flowrun {

/// Names of files and their fields, at 16 bytes a row beyond the text itself.
class FileTable {
 public:
  /// How a column's cells are read. An empty cell has no value, except as text.
  enum class Column { absent, text, number, json, json_number };
  /// The size of a file that was named, but not seen.
  static constexpr std::int64_t unseen = -1;

  FileTable() = default;
  FileTable(const FileTable&) = delete;
  FileTable(FileTable&&) noexcept = default;
  FileTable& operator=(const FileTable&) = delete;
  FileTable& operator=(FileTable&&) = default;
  ~FileTable() = default;

  /// One cell for each column. No text may hold a null character.
  void add(std::string_view name, std::int64_t bytes, const std::vector<std::string>& cells = {},
           std::string_view segment = {});
  /// Before sorting only: it frees the old names as it goes, so the table never exists twice.
  void rename(const std::function<std::string(std::string_view)>& new_name);
  /// Bytewise by name; equal names keep their order.
  void sort();
  /// Removes the folders that all names start with, and returns them.
  std::string strip_common_folder();

  [[nodiscard]] std::int64_t size() const { return std::ssize(rows_); }
  /// In a sorted table, the first row of that name.
  [[nodiscard]] std::optional<std::int64_t> find(std::string_view name) const;
  [[nodiscard]] std::string_view name(std::int64_t row) const { return rows_[row].text; }
  [[nodiscard]] std::int64_t bytes(std::int64_t row) const { return rows_[row].bytes; }
  /// The mark of the row's `Segment`; empty if it stands for the whole file.
  [[nodiscard]] std::string_view segment(std::int64_t row) const;
  [[nodiscard]] std::vector<std::string> cells(std::int64_t row) const;
  /// The cells as values; `Literal::None` where there is none.
  [[nodiscard]] std::vector<Literal> fields(std::int64_t row) const;

  std::vector<Column> columns;

 private:
  struct Row {
    const char* text;  ///< The name, the segment and each cell, each ended by a null character.
    std::int64_t bytes;
  };

  std::deque<std::string> blocks_;  // Never grown past their capacity, so rows can point into them.
  std::vector<Row> rows_;
};

/// `Literal::None` unless the whole text is a plain finite number. "007" is a name, not a number.
Literal parse_cell_number(std::string_view text);

/// Null has no value. Objects, and lists within lists, become their JSON text.
Literal json_field(const nlohmann::json& value);

/// Python writes NaN and Infinity, which JSON does not have. They become null.
std::string without_non_finite(std::string json);

/// Limits nesting, which nlohmann-json follows by recursion when it copies or prints.
nlohmann::json parse_shallow_json(std::string_view text);

}  // namespace flowrun
