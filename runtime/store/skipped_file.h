#pragma once

#include <filesystem>
#include <set>
#include <string>
#include <vector>

namespace flowrun {

/// skipped.csv, which names each bad file once, with its reason.
class SkippedFile {
 public:
  /// A resumed run keeps the first so many rows. The file is made when the first row is added.
  void open(const std::filesystem::path& folder, std::size_t rows_to_keep);
  /// Makes the file now if there is none.
  void create() const;
  /// Returns false if the path has a row already.
  bool add(const std::string& path, const std::string& reason);

  [[nodiscard]] std::size_t rows() const { return paths_.size(); }
  [[nodiscard]] const std::filesystem::path& path() const { return file_; }

 private:
  std::filesystem::path file_;
  std::set<std::string> paths_;
};

/// The cells of the first rows of skipped.csv, below its header, as the text that they stand for.
std::vector<std::vector<std::string>> first_skipped_rows(const std::filesystem::path& file,
                                                         std::size_t most);

}  // namespace flowrun
