#pragma once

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

}  // namespace flowrun
