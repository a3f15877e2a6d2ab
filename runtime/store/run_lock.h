#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "runtime/files.h"

namespace flowrun {

/// The run that the path is, or lies in as a checkpoint or one of its files; empty if none.
[[nodiscard]] std::filesystem::path run_around(const std::filesystem::path& path);

/// A run that has saved must not start afresh if its checkpoints are gone.
void note_first_save(const std::filesystem::path& run);
[[nodiscard]] bool has_saved_before(const std::filesystem::path& run);

/// Claims a folder for this process, until the process ends in any way. Throws InputError if
/// another process has it, or if it holds something other than a run.
class RunLock {
 public:
  explicit RunLock(const std::filesystem::path& folder);
  RunLock(const RunLock&) = delete;
  RunLock& operator=(const RunLock&) = delete;
  ~RunLock();

  /// False on a file system without locks.
  [[nodiscard]] bool held() const { return held_; }

  /// Leads to the folder even after it is moved, so that a run never writes into another that took
  /// its name.
  [[nodiscard]] std::filesystem::path path() const;
  /// The text with the folder's present name in place of that path.
  [[nodiscard]] std::string shown(std::string_view text) const;

 private:
  std::filesystem::path name_;
  int folder_descriptor_ = -1;
  int descriptor_ = -1;
  bool held_ = false;
};

}  // namespace flowrun
