#include "runtime/store/skipped_file.h"

#include "runtime/files.h"

namespace flowrun {
namespace {

constexpr std::string_view skipped_header = "path,reason\n";

/// Where the first `wanted` outside quotes is, or npos.
std::size_t find_unquoted(std::string_view text, char wanted) {
  bool quoted = false;
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '"') quoted = !quoted;
    if (text[i] == wanted && !quoted) return i;
  }
  return std::string_view::npos;
}

}  // namespace

std::string csv_cell(std::string_view text) {
  const bool formula = text.find_first_of("=+-@\t\r") == 0;
  if (!formula && text.find_first_of(",;\"\n\r\t") == std::string_view::npos)
    return std::string(text);
  std::string cell = formula ? "\"'" : "\"";
  for (const char c : text) cell.append(c == '"' ? 2 : 1, c);
  return cell + '"';
}

void SkippedFile::open(const std::filesystem::path& folder, std::size_t rows_to_keep) {
  file_ = folder / "skipped.csv";
  path_cells_.clear();
  if (!std::filesystem::exists(file_)) return;
  const std::string stored = read_file(file_);
  std::string kept(skipped_header);
  if (!stored.starts_with(skipped_header) && !skipped_header.starts_with(stored)) {
    // Someone else's file of that name is added to, never replaced.
    return;
  }
  std::string_view rest = std::string_view(stored).substr(std::min(stored.size(), kept.size()));
  // A row without its line end was cut short, and will be written again.
  for (std::size_t end = 0;
       rows() < rows_to_keep && (end = find_unquoted(rest, '\n')) != std::string_view::npos;) {
    const std::string_view row = rest.substr(0, end + 1);
    path_cells_.emplace(row.substr(0, find_unquoted(row, ',')));
    kept += row;
    rest.remove_prefix(row.size());
  }
  if (kept != stored) replace_file(file_, kept);
}

void SkippedFile::create() const {
  if (std::filesystem::exists(file_)) return;
  std::filesystem::create_directories(file_.parent_path());
  append_file(file_, skipped_header);
}

bool SkippedFile::add(const std::string& path, const std::string& reason) {
  const auto [cell, is_new] = path_cells_.insert(csv_cell(path));
  if (!is_new) return false;
  create();
  append_file(file_, *cell + "," + csv_cell(reason) + "\n");
  return true;
}

}  // namespace flowrun
