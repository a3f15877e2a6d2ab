#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "nodes/corpus/manifest/manifest.h"

namespace flowrun {

/// A header cell or a key in the form that fields are matched in: "File Name" gives "file_name".
std::string column_key(std::string_view title);

/// How spreadsheets and data frames write that a number is missing.
bool marks_missing_number(std::string_view cell);

/// 2 for the key "path", 1 for other usual names of that column, and 0 for the rest.
int path_key_rank(std::string_view key);

/// Whether the key names the clean side of a pair, which is the file where no key is a usual one.
bool is_clean_key(std::string_view key);

/// Tells whether a column holds numbers. One cell that is none makes all of it text, so that a
/// batch is of one kind.
class ColumnKind {
 public:
  void add(std::string_view cell, bool is_number, std::int64_t line);

  [[nodiscard]] bool has_numbers() const { return numbers_ > 0; }
  [[nodiscard]] bool has_text() const { return others_ > 0; }
  /// Names the first odd cell if most are numbers.
  void warn_of_odd_cell(const ManifestRequest& request, std::size_t field,
                        Manifest& manifest) const;

 private:
  std::int64_t numbers_ = 0;
  std::int64_t others_ = 0;
  std::int64_t odd_line_ = 0;
  std::string odd_cell_;
};

/// Builds the table of a format whose fields are texts with fixed names.
class NamedColumns {
 public:
  NamedColumns(const ManifestRequest& request, const std::vector<std::string>& names);

  [[nodiscard]] bool wants(const std::string& name) const;
  /// Empty values are missing.
  void add(std::string_view path, const std::vector<std::string_view>& values,
           std::string_view segment = {});
  FileTable take() { return std::move(table_); }

 private:
  std::vector<std::string> keys_;
  std::vector<std::size_t> sources_;
  FileTable table_;
};

}  // namespace flowrun
