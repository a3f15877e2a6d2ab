#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "core/text.h"
#include "nodes/corpus/manifest/columns.h"
#include "nodes/corpus/manifest/layout.h"
#include "nodes/corpus/manifest/readers.h"
#include "nodes/io/names.h"

namespace flowrun {
namespace {

/// Such as "1,234.5" or "1 234".
bool has_thousands_mark(std::string_view cell) {
  constexpr std::string_view digits = "0123456789";
  if (cell.starts_with('-')) cell.remove_prefix(1);
  const std::size_t mark = cell.find_first_not_of(digits);
  return cell.find_first_not_of("0123456789,.' ") == std::string_view::npos && mark >= 1 &&
         mark <= 3 && std::min(cell.find_first_not_of(digits, mark + 1), cell.size()) == mark + 4;
}

class TableReader {
 public:
  TableReader(ManifestLines& lines, const ManifestRequest& request)
      : lines_(&lines),
        request_(&request),
        layout_(find_layout(lines, request)),
        kinds_(request.fields.size()) {
    for (const std::string& field : request.fields) add_column(field);
    for (std::size_t i = 0; i < layout_.lines_above; ++i) lines.take(row_);
  }

  Manifest read() {
    std::vector<std::string> kept(sources_.size());
    while (take_row()) {
      if (!names_a_file()) continue;
      for (std::size_t field = 0; field < kept.size(); ++field) kept[field] = keep_cell(field);
      table_.add(path_, FileTable::unseen, kept);
    }
    Manifest manifest;
    for (std::size_t field = 0; field < kinds_.size(); ++field) {
      if (kinds_[field].has_text()) table_.columns[field] = FileTable::Column::text;
      kinds_[field].warn_of_odd_cell(*request_, field, manifest);
    }
    for (const auto& [field, doubt] : doubts_) {
      if (table_.columns[field] != FileTable::Column::number) continue;
      lines_->fail(doubt.first,
                   fmt::format("{} in the column {} is ambiguous; write numbers "
                               "without a thousands separator",
                               in_quotes(doubt.second), in_quotes(request_->fields[field])));
    }
    manifest.files = std::move(table_);
    return manifest;
  }

 private:
  void add_column(const std::string& field) {
    const std::string key = column_key(field);
    const auto count = std::ranges::count(layout_.header, key);
    if (count > 1) {
      lines_->fail(lines_->number() + static_cast<std::int64_t>(layout_.lines_above),
                   fmt::format("two columns are named {}; rename one", in_quotes(field)));
    }
    sources_.push_back(std::ranges::find(layout_.header, key) - layout_.header.begin());
    table_.columns.push_back(count == 0 ? FileTable::Column::absent : FileTable::Column::number);
  }

  /// A row is one line, or several if a quoted cell has line breaks.
  bool take_row() {
    constexpr std::size_t max_lines = 256;
    if (!lines_->take(row_)) return false;
    line_ = lines_->number();
    if (split_cells(row_, layout_.delimiter, cells_) || is_comment_line(row_)) return true;

    std::string joined = row_;
    std::vector<std::string> cells;
    for (std::size_t ahead = 0; ahead < max_lines && joined.size() < ManifestLines::max_line_size;
         ++ahead) {
      const std::string* const next = lines_->peek(ahead);
      if (next == nullptr || is_row_of_its_own(*next)) break;
      joined.append("\n").append(*next);
      if (next->find('"') == std::string::npos || !split_cells(joined, layout_.delimiter, cells)) {
        continue;
      }
      for (std::size_t i = 0; i <= ahead; ++i) lines_->take(row_);
      row_ = std::move(joined);
      cells_ = std::move(cells);
      return true;
    }
    // Files with tabs or bars are often written without any quoting.
    if (layout_.delimiter != ',' && layout_.delimiter != ';') return true;
    lines_->fail(line_, fmt::format("a quote in {} is never closed; close it, and write a quote "
                                    "within a cell as two",
                                    in_quotes(row_)));
  }

  [[nodiscard]] bool is_row_of_its_own(const std::string& line) const {
    std::vector<std::string> cells;
    split_cells(line, layout_.delimiter, cells);
    return layout_.path_column < cells.size() && cells.size() >= cells_.size() &&
           has_extension(trim_spaces(cells[layout_.path_column]), request_->extensions);
  }

  /// False for a blank row, a comment or the header again.
  bool names_a_file() {
    // Whether spaces around it belong to a file's name shows only where the files are.
    if (layout_.path_column < cells_.size()) path_ = cells_[layout_.path_column];
    for (std::string& cell : cells_) {
      if (trim_spaces(cell).size() < cell.size()) cell = std::string(trim_spaces(cell));
    }
    while (!cells_.empty() && cells_.back().empty()) cells_.pop_back();
    if (cells_.empty() || is_comment_line(row_)) return false;
    const std::vector<std::string>& header = layout_.header;
    if (!header.empty() && cells_.size() > header.size()) {
      lines_->fail(line_, fmt::format("{} has {} cells, but the header has {}; put quotes around a "
                                      "cell that holds the delimiter",
                                      in_quotes(row_), cells_.size(), header.size()));
    }
    const std::size_t column = layout_.path_column;
    if (column >= cells_.size() || cells_[column].empty()) {
      lines_->fail(line_, fmt::format("{} has no file in column {}; fill it in, or remove the row",
                                      in_quotes(row_), column + 1));
    }
    return column >= header.size() || cells_[column].size() != header[column].size() ||
           column_key(cells_[column]) != header[column];
  }

  std::string keep_cell(std::size_t field) {
    if (table_.columns[field] == FileTable::Column::absent || sources_[field] >= cells_.size())
      return {};
    const std::string& cell = cells_[sources_[field]];
    const bool number = is_number(cell);
    if (!number && has_thousands_mark(cell)) {
      doubts_.try_emplace(field, line_, cell);
    } else {
      kinds_[field].add(cell, number, line_);
    }
    return cell;
  }

  /// Spreadsheets that part cells with semicolons write decimal commas.
  [[nodiscard]] bool is_number(std::string cell) const {
    if (layout_.delimiter == ';') std::ranges::replace(cell, ',', '.');
    return parse_cell_number(cell).is_number();
  }

  ManifestLines* lines_;
  const ManifestRequest* request_;
  TableLayout layout_;
  std::vector<ColumnKind> kinds_;
  std::vector<std::size_t> sources_;  // The column of each field.
  FileTable table_;
  // For each field, the line and text of the first cell that may or may not be a number.
  std::map<std::size_t, std::pair<std::int64_t, std::string>> doubts_;
  std::int64_t line_ = 0;
  std::string row_;
  std::string path_;
  std::vector<std::string> cells_;
};

}  // namespace

Manifest read_manifest_table(ManifestLines& lines, const ManifestRequest& request) {
  return TableReader(lines, request).read();
}

}  // namespace flowrun
