#pragma once

#include <filesystem>
#include <set>
#include <string>
#include <string_view>

namespace flowrun {

/// One CSV cell that any reader, a spreadsheet too, takes as this text and never as a formula.
std::string csv_cell(std::string_view text);

/// skipped.csv, which names each bad file once, with its reason.
class SkippedFile {
 public:
  /// A resumed run keeps the first so many rows. The file is made when the first row is added.
  void open(const std::filesystem::path& folder, std::size_t rows_to_keep);
  /// Makes the file now if there is none.
  void create() const;
  /// Returns false if the path has a row already.
  bool add(const std::string& path, const std::string& reason);

  [[nodiscard]] std::size_t rows() const { return path_cells_.size(); }
  [[nodiscard]] const std::filesystem::path& path() const { return file_; }

 private:
  std::filesystem::path file_;
  std::set<std::string> path_cells_;
};

}  // namespace flowrun
