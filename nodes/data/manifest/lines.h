#pragma once

#include <cstdint>
#include <deque>
#include <string>
#include <string_view>

#include "nodes/data/manifest/manifest.h"

namespace flowrun {

/// A manifest's lines, whatever its byte-order mark and line ends. UTF-16 becomes UTF-8.
class ManifestLines {
 public:
  static constexpr std::size_t max_line_size = 1U << 20U;

  ManifestLines(ByteSource bytes, std::string name);

  /// The line that many after the next one, without taking it; null past the end.
  const std::string* peek(std::size_t ahead = 0);
  /// Takes the next line; false at the end.
  bool take(std::string& line);
  /// The number of the line taken last, from 1.
  [[nodiscard]] std::int64_t number() const { return taken_; }

  /// Throws InputError.
  [[noreturn]] void fail(std::int64_t line, const std::string& message) const;

 private:
  bool read_line();

  ByteSource bytes_;
  std::string name_;
  std::string start_;  // The first bytes, decoded; all of them for UTF-16.
  std::string_view rest_;
  bool after_carriage_return_ = false;
  std::deque<std::string> ahead_;
  std::int64_t taken_ = 0;
};

/// A header cell or a key in the form that fields are matched in: "File Name" gives "file_name".
std::string column_key(std::string_view title);

/// How spreadsheets and data frames write that a number is missing.
bool marks_missing_number(std::string_view cell);

/// 2 for the key "path", 1 for other usual names of that column, and 0 for the rest.
int path_key_rank(std::string_view key);

FileTable parse_table_lines(ManifestLines& lines, const ManifestRequest& request);
FileTable parse_json_lines(ManifestLines& lines, const ManifestRequest& request);

}  // namespace flowrun
