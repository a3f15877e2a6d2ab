#pragma once

#include <cstdint>
#include <functional>
#include <memory>

namespace flowrun {

/// Runs writing jobs off the step, one at a time and in order. After one fails, no more are run.
class BackgroundLane {
 public:
  /// A `serial` lane runs each job as it is posted.
  explicit BackgroundLane(bool serial);
  ~BackgroundLane();

  /// Returns the job's number. Waits first if many jobs are pending, which bounds their memory.
  std::int64_t post(const std::function<void()>& job);
  /// Waits until that job is done, then throws the first failure, if there was one.
  void wait_for(std::int64_t job);
  void wait_for_all() { wait_for(posted_); }
  void throw_if_failed() { wait_for(0); }

 private:
  struct Queue;

  bool serial_;
  std::int64_t posted_ = 0;
  std::unique_ptr<Queue> queue_;
};

}  // namespace flowrun
