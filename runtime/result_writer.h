#pragma once

#include <sys/types.h>

#include <filesystem>
#include <map>
#include <mutex>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/files.h"

namespace flowrun {

/// Writes the files that the user asked for. It replaces only what the same command wrote and no
/// one changed since, unless it may `overwrite`, and never an input, a graph or weights. Any thread
/// may use it. A refusal is an InputError.
class ResultWriter {
 public:
  /// `command` is any text that is equal only for the same command.
  ResultWriter(std::string_view command, bool overwrite);

  /// Before any writing: a file that the command reads.
  void protect(const std::filesystem::path& input);
  /// The same for all files in and below a folder that have one of the `extensions`.
  void protect(const std::filesystem::path& folder, const std::vector<std::string>& extensions);

  /// Refuses now what writing this file would be refused later.
  void check(const std::filesystem::path& file) const;

  /// The same command wrote this file, which exists, and no one has changed it since.
  [[nodiscard]] bool is_own(const std::filesystem::path& file) const;
  [[nodiscard]] bool overwrites() const { return overwrite_; }

  /// Each of these checks the file, and puts it in place as a whole.
  void write(const std::filesystem::path& file, std::string_view bytes) const;
  void commit(PartialFile& file) const;
  void place(const std::filesystem::path& finished, const std::filesystem::path& file) const;

 private:
  [[nodiscard]] bool lies_among_inputs(const std::filesystem::path& file) const;
  [[nodiscard]] std::string mark_for(const std::filesystem::path& file) const;
  std::set<std::string>& listed_marks(const std::filesystem::path& list) const;

  std::string command_;
  bool overwrite_;
  std::set<std::pair<dev_t, ino_t>> inputs_;
  std::multimap<std::string, std::filesystem::path>
      input_folders_;  ///< By extension, with its dot.
  mutable std::mutex mutex_;
  mutable std::map<std::filesystem::path, std::set<std::string>> lists_;
};

}  // namespace flowrun
