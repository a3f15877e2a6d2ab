#include "nodes/corpus/manifest/layout.h"

#include <fmt/format.h>

#include <algorithm>
#include <optional>

#include "core/text.h"
#include "nodes/corpus/manifest/columns.h"
#include "nodes/io/names.h"
#include "runtime/csv.h"

namespace flowrun {
namespace {

constexpr std::size_t lines_to_judge = 100;
constexpr std::string_view table_delimiters = "\t;,|";

using Cells = std::vector<std::string>;

/// Whether the parser took all of the row, which has its line end. It gives no cells if a quote
/// stays open.
bool parse_row(const std::string& row, const CsvDialect& dialect, Cells& cells, std::size_t& stop) {
  CsvRows parsed = parse_csv(row, dialect);
  cells = parsed.rows.empty() ? Cells() : std::move(parsed.rows[0]);
  stop = parsed.bytes_read;
  return stop == row.size();
}

/// The first lines of a manifest as one delimiter splits them.
class SplitSample {
 public:
  SplitSample(ManifestLines& lines, const ManifestRequest& request, char delimiter)
      : lines_(&lines), extensions_(&request.extensions), delimiter_(delimiter) {
    for (std::size_t i = 0; i < lines_to_judge && lines.peek(i) != nullptr; ++i) {
      Cells& cells = rows_.emplace_back();
      if (!is_comment_line(*lines.peek(i))) split_cells(*lines.peek(i), delimiter, cells);
      for (std::string& cell : cells) cell = std::string(trim_spaces(cell));
      if (!file_columns(cells).empty()) file_rows_.push_back(i);
    }
  }

  /// The layout if a row above the first file has a usual name for the column of paths.
  [[nodiscard]] std::optional<TableLayout> by_header() const {
    for (std::size_t row = file_rows_.empty() ? rows_.size() : file_rows_[0]; row-- > 0;) {
      const Cells keys = keys_of(row);
      const bool fits = delimiter_ == TableLayout::no_delimiter || keys.size() > 1;
      const auto best = std::ranges::max_element(keys, {}, path_key_rank);
      if (!fits || best == keys.end() || path_key_rank(*best) == 0) continue;
      const auto rival = std::find_if(best + 1, keys.end(), [&](const std::string& key) {
        return path_key_rank(key) == path_key_rank(*best);
      });
      if (rival != keys.end()) fail_two_columns(row, *best, *rival);
      return TableLayout{delimiter_, row + 1, keys, static_cast<std::size_t>(best - keys.begin())};
    }
    return std::nullopt;
  }

  /// The layout if the delimiter splits every row that names a file.
  [[nodiscard]] std::optional<TableLayout> by_content() const {
    const auto is_split = [&](std::size_t row) { return rows_[row].size() > 1; };
    const bool is_list = delimiter_ == TableLayout::no_delimiter;
    if (file_rows_.empty() || !(is_list || std::ranges::all_of(file_rows_, is_split))) {
      return std::nullopt;
    }
    const std::size_t first = file_rows_[0];
    const Cells& cells = rows_[first];
    const std::vector<std::size_t> columns = file_columns(cells);
    TableLayout layout{.delimiter = delimiter_, .lines_above = first, .path_column = columns[0]};
    // Of the rows above, a header has a title for every cell.
    for (std::size_t row = 0; row < first && !is_list; ++row) {
      if (filled(rows_[row]) >= std::max<std::ptrdiff_t>(2, filled(cells))) {
        layout.header = keys_of(row);
      }
    }
    if (columns.size() == 1) return layout;
    const auto clean = std::ranges::find_if(columns, [&](std::size_t column) {
      return column < layout.header.size() && is_clean_key(layout.header[column]);
    });
    if (clean == columns.end()) fail_two_columns(first, cells[columns[0]], cells[columns[1]]);
    layout.path_column = *clean;
    return layout;
  }

  /// Whether a cell other than the last is a file of the expected kind.
  [[nodiscard]] bool names_file_early() const {
    if (file_rows_.empty()) return false;
    const Cells& cells = rows_[file_rows_[0]];
    return std::any_of(cells.begin(), cells.end() - 1,
                       [&](const std::string& cell) { return has_extension(cell, *extensions_); });
  }

 private:
  static std::ptrdiff_t filled(const Cells& cells) {
    return std::ssize(cells) - std::ranges::count(cells, "");
  }

  [[nodiscard]] Cells keys_of(std::size_t row) const {
    Cells keys(rows_[row].size());
    std::ranges::transform(rows_[row], keys.begin(), column_key);
    return keys;
  }

  /// The cells with an expected extension, or else the single words with any.
  [[nodiscard]] std::vector<std::size_t> file_columns(const Cells& cells) const {
    std::vector<std::size_t> expected;
    std::vector<std::size_t> others;
    for (std::size_t i = 0; i < cells.size(); ++i) {
      if (has_extension(cells[i], *extensions_)) {
        expected.push_back(i);
      } else if (!extension_of(cells[i]).empty() && cells[i].find(' ') == std::string::npos &&
                 !has_extension(cells[i], {"csv", "tsv", "xlsx"})) {
        others.push_back(i);
      }
    }
    return expected.empty() ? others : expected;
  }

  [[noreturn]] void fail_two_columns(std::size_t row, const std::string& one,
                                     const std::string& other) const {
    throw NoFileColumn(
        fmt::format("{}: both {} and {} could be the file to read; in a header, name "
                    "just one column 'path'",
                    lines_->place(lines_->number() + static_cast<std::int64_t>(row) + 1),
                    in_quotes(one), in_quotes(other)));
  }

  ManifestLines* lines_;
  const std::vector<std::string>* extensions_;
  char delimiter_;
  std::vector<Cells> rows_;
  std::vector<std::size_t> file_rows_;
};

}  // namespace

std::vector<std::string> split_unquoted(std::string_view row, char delimiter) {
  return split_at(row, {&delimiter, 1});
}

bool split_cells(std::string_view row, char delimiter, std::vector<std::string>& cells) {
  if (row.find('"') == std::string_view::npos) {
    cells = split_unquoted(row, delimiter);
    return true;
  }
  const std::string line = std::string(row) + '\n';
  std::size_t stop = 0;
  // By the standard; then with spaces around quoted cells; then with a quote in a plain cell.
  const bool parsed = parse_row(line, {delimiter, true, false}, cells, stop) ||
                      parse_row(line, {delimiter, true, true}, cells, stop) ||
                      (line[stop] == '"' &&
                       parse_row(line, {delimiter, false, true}, cells, stop) && !cells.empty());
  if (parsed && !cells.empty()) return true;
  // Quotes that do not enclose a whole cell belong to its text.
  cells = split_unquoted(row, delimiter);
  for (std::string& cell : cells) {
    if (Cells whole; parse_row(cell + '\n', {delimiter, true, true}, whole, stop) && !whole.empty())
      cell = whole[0];
  }
  return !parsed;
}

bool is_comment_line(std::string_view line) {
  if (line.starts_with("# ") || line.starts_with("#EXT") || line.starts_with("```")) return true;
  return line.starts_with('#') && line.find_first_of(".,;\t") == std::string_view::npos;
}

TableLayout find_layout(ManifestLines& lines, const ManifestRequest& request) {
  const SplitSample whole(lines, request, TableLayout::no_delimiter);
  std::vector<SplitSample> splits;
  for (const char delimiter : table_delimiters) splits.emplace_back(lines, request, delimiter);
  for (const SplitSample& split : splits) {
    if (const auto layout = split.by_header()) return *layout;
  }
  if (const auto layout = whole.by_header()) return *layout;

  // In a plain list, a comma is more likely part of a name than the end of one.
  const bool is_table = has_extension(request.name, {"csv", "tsv", "csv.gz", "tsv.gz"});
  const std::optional<TableLayout> list = whole.by_content();
  for (std::size_t i = 0; i < splits.size(); ++i) {
    if (!is_table && list && table_delimiters[i] != '\t' && !splits[i].names_file_early()) continue;
    if (const auto layout = splits[i].by_content()) return *layout;
  }
  if (list) return *list;
  if (lines.peek()->find_first_of(table_delimiters) != std::string::npos) {
    throw NoFileColumn(
        fmt::format("{}: no column of {} or the lines below holds file names; in a header, name "
                    "the column of files 'path'",
                    lines.place(lines.number() + 1), in_quotes(*lines.peek())));
  }
  return {};
}

}  // namespace flowrun
