#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

namespace flowrun {

/// Threads for work that waits for files. As many run at once as it takes to keep `cores` busy, so
/// a local disk gets about that many, and a slow mount far more.
class Readers {
 public:
  static constexpr int most = 128;

  explicit Readers(int cores) : cores_(cores) {}
  Readers(const Readers&) = delete;
  Readers& operator=(const Readers&) = delete;
  /// No job may be left.
  ~Readers();

  /// The job must not throw.
  void post(std::function<void()> job);
  /// How many jobs may run at once, by the times of the last few.
  [[nodiscard]] int width() const;

 private:
  [[nodiscard]] int width_while_locked() const;
  void wake_enough();
  void work();

  int cores_;
  mutable std::mutex mutex_;
  std::condition_variable wakeup_;
  std::deque<std::function<void()>> jobs_;
  std::vector<std::thread> threads_;
  int awake_ = 0;
  int to_wake_ = 0;
  bool ends_ = false;
  double waiting_seconds_ = 0;  ///< This and the next decay with each job.
  double working_seconds_ = 0;
};

/// Keeps the calling thread's share of the cores, but waking it no longer takes a core from the
/// step at once, so its work tends to fall into the step's gaps.
void run_as_batch_job();

}  // namespace flowrun
