#pragma once

#include <chrono>

namespace flowrun {

/// While it lives, tensor operations on this thread use no other thread and record no tape. Sums
/// round differently on several threads, so data must be prepared this way wherever it is.
class SingleThreadGuard {
 public:
  SingleThreadGuard();
  SingleThreadGuard(const SingleThreadGuard&) = delete;
  SingleThreadGuard& operator=(const SingleThreadGuard&) = delete;
  ~SingleThreadGuard();

 private:
  int threads_before_;
  bool grad_before_;
};

/// Marks a call that may wait for a disk or a network. The more of their time the nodes that read
/// files spend in such calls, the more items they take at once.
class WaitingForFile {
 public:
  WaitingForFile();
  WaitingForFile(const WaitingForFile&) = delete;
  WaitingForFile& operator=(const WaitingForFile&) = delete;
  ~WaitingForFile();

 private:
  std::chrono::steady_clock::time_point began_;
};

}  // namespace flowrun
