#include "runtime/store/skipped_file.h"

#include <fstream>

#include "runtime/csv.h"
#include "runtime/files.h"

namespace flowrun {
namespace {

constexpr std::string_view skipped_header = "path,reason\n";

std::string skipped_row(const std::string& path, const std::string& reason) {
  return csv_cell(path) + "," + csv_cell(reason) + "\n";
}

}  // namespace

void SkippedFile::open(const std::filesystem::path& folder, std::size_t rows_to_keep) {
  file_ = folder / "skipped.csv";
  paths_.clear();
  if (!std::filesystem::exists(file_)) return;
  const std::string stored = read_file(file_);
  std::string kept(skipped_header);
  if (!stored.starts_with(skipped_header) && !skipped_header.starts_with(stored)) {
    // Someone else's file of that name is added to, never replaced.
    return;
  }
  // A row without its line end was cut short, and will be written again.
  for (const auto& row : parse_own_csv(stored.substr(std::min(stored.size(), kept.size())))) {
    if (rows() >= rows_to_keep) break;
    paths_.insert(row.front());
    kept += skipped_row(row.front(), row.back());
  }
  if (kept != stored) replace_file(file_, kept);
}

void SkippedFile::create() const {
  if (std::filesystem::exists(file_)) return;
  std::filesystem::create_directories(file_.parent_path());
  append_file(file_, skipped_header);
}

bool SkippedFile::add(const std::string& path, const std::string& reason) {
  if (!paths_.insert(path).second) return false;
  create();
  append_file(file_, skipped_row(path, reason));
  return true;
}

std::vector<std::vector<std::string>> first_skipped_rows(const std::filesystem::path& file,
                                                         std::size_t most) {
  constexpr std::size_t room_for_a_row = 8192;
  std::string start(most * room_for_a_row, '\0');
  std::ifstream stream(file, std::ios::binary);
  start.resize(stream.read(start.data(), std::ssize(start)).gcount());
  auto rows = parse_own_csv(start);
  if (!rows.empty()) rows.erase(rows.begin());
  rows.resize(std::min(rows.size(), most));
  return rows;
}

}  // namespace flowrun
