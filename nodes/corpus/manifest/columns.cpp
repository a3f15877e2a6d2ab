#include "nodes/corpus/manifest/columns.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "core/text.h"
#include "nodes/io/names.h"

namespace flowrun {

std::string column_key(std::string_view title) {
  std::string key = lower_case(trim_spaces(title));
  std::ranges::replace_if(key, [](char letter) { return letter == ' ' || letter == '-'; }, '_');
  return key;
}

bool marks_missing_number(std::string_view cell) {
  constexpr std::array<std::string_view, 7> marks = {"", "-", "na", "n/a", "#n/a", "nan", "null"};
  return std::ranges::find(marks, lower_case(cell)) != marks.end() ||
         (cell.starts_with('#') && cell.ends_with('!'));
}

int path_key_rank(std::string_view key) {
  constexpr std::array<std::string_view, 13> usual = {
      "file",  "filename",   "file_name",   "filepath",       "file_path",
      "audio", "audio_file", "audio_path",  "audio_filename", "audio_filepath",
      "wav",   "wav_path",   "wav_filename"};
  if (key == "path") return 2;
  return std::ranges::find(usual, key) == usual.end() ? 0 : 1;
}

bool is_clean_key(std::string_view key) { return key == "clean" || key.starts_with("clean_"); }

void ColumnKind::add(std::string_view cell, bool is_number, std::int64_t line) {
  if (is_number) {
    ++numbers_;
  } else if (!marks_missing_number(cell) && others_++ == 0) {
    odd_line_ = line;
    odd_cell_ = cell;
  }
}

void ColumnKind::warn_of_odd_cell(const ManifestRequest& request, std::size_t field,
                                  Manifest& manifest) const {
  // Names with leading zeros, such as 007, are meant as text.
  if (others_ == 0 || numbers_ < others_ ||
      odd_cell_.find_first_not_of("0123456789") == std::string::npos)
    return;
  manifest.warnings.push_back(fmt::format(
      "{}, line {}: {} is no number, so the column {} is not one of numbers",
      printable(request.name), odd_line_, in_quotes(odd_cell_), in_quotes(request.fields[field])));
}

NamedColumns::NamedColumns(const ManifestRequest& request, const std::vector<std::string>& names) {
  for (const std::string& field : request.fields) {
    keys_.push_back(column_key(field));
    sources_.push_back(std::ranges::find(names, keys_.back()) - names.begin());
  }
  table_.columns.assign(keys_.size(), FileTable::Column::json);
}

bool NamedColumns::wants(const std::string& name) const {
  return std::ranges::count(keys_, name) > 0;
}

void NamedColumns::add(std::string_view path, const std::vector<std::string_view>& values,
                       std::string_view segment) {
  std::vector<std::string> cells;
  for (const std::size_t source : sources_) {
    const bool is_given = source < values.size() && !values[source].empty();
    cells.push_back(is_given ? nlohmann::json(values[source]).dump() : "");
  }
  table_.add(path, FileTable::unseen, cells, segment);
}

}  // namespace flowrun
