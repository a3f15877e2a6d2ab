#pragma once

#include <functional>
#include <memory>

namespace flowrun {

/// The threads of a run: the step's compute threads, and the workers of the other lanes.
class Threads {
 public:
  /// 0 takes the default. Call it on the thread that will run the step.
  Threads(int compute, int data);
  ~Threads();

  [[nodiscard]] int compute() const { return compute_; }
  [[nodiscard]] int data() const { return data_; }
  /// A flow graph that `build` creates runs on the data workers.
  void in_data_arena(const std::function<void()>& build);

 private:
  struct Workers;

  int compute_;
  int data_;
  std::unique_ptr<Workers> workers_;
};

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
