#pragma once

#include <filesystem>

namespace flowrun {

[[nodiscard]] bool is_run_folder(const std::filesystem::path& folder);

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

 private:
  int descriptor_ = -1;
  bool held_ = false;
};

}  // namespace flowrun
