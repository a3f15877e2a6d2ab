#include "runtime/watch/skipped_rows.h"

#include <fstream>

namespace flowrun {
namespace {

/// Empty at the end of the file, also when the last row is still being written.
std::vector<std::string> read_skipped_row(std::istream& stream) {
  std::vector<std::string> cells(1);
  bool quoted = false;
  for (char c = 0; stream.get(c);) {
    if (c == '"' && quoted && stream.peek() == '"') {
      cells.back() += static_cast<char>(stream.get());
    } else if (c == '"') {
      quoted = !quoted;
    } else if (c == ',' && !quoted) {
      cells.emplace_back();
    } else if (c == '\n' && !quoted) {
      return cells;
    } else {
      cells.back() += c;
    }
  }
  return {};
}

}  // namespace

std::vector<std::vector<std::string>> first_skipped_rows(const std::filesystem::path& file,
                                                         std::size_t most) {
  std::ifstream stream(file, std::ios::binary);
  read_skipped_row(stream);
  std::vector<std::vector<std::string>> rows;
  while (rows.size() < most) {
    std::vector<std::string> cells = read_skipped_row(stream);
    if (cells.empty()) break;
    for (std::string& cell : cells) {
      // This apostrophe is only there for spreadsheets; see csv_cell.
      if (cell.starts_with('\'') && cell.find_first_of("=+-@\t\r") == 1) cell.erase(0, 1);
    }
    rows.push_back(std::move(cells));
  }
  return rows;
}

}  // namespace flowrun
