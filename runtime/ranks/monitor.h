#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>

#include "runtime/ranks/activity.h"
#include "runtime/ranks/rendezvous.h"

namespace flowrun {

/// Ends this process when the job cannot go on, wherever its step's thread is.
///
/// One thread trades heartbeats with the store, and another judges them, since the first may hang
/// on a store that does. Rank 0 watches all ranks, and the others watch rank 0.
class Monitor {
 public:
  /// Returns once all ranks have come, and throws if some do not within the timeout.
  Monitor(const Job& job, double timeout, const ActivityTracker& activity);
  Monitor(const Monitor&) = delete;
  Monitor& operator=(const Monitor&) = delete;
  ~Monitor() { stop(); }

  /// Call on entering an exchange. Throws if the job has ended.
  void count_call();
  /// Throws if the job ends first. Whoever makes `done` true must call `wake`.
  void wait_for_ranks(const std::function<bool()>& done);
  void wake();
  /// After an exchange has failed: waits until the cause is found, and throws.
  [[noreturn]] void wait_for_cause(const std::string& error);

  /// Ends the whole job, with this verdict unless there is an earlier one.
  [[noreturn]] void end_job(Verdict verdict);
  /// Once no rank needs another any more.
  void stop();

 private:
  void wait_for_all_to_come();
  void keep_talking();
  void talk();
  void keep_judging();
  [[noreturn]] void exit_by_verdict(std::unique_lock<std::mutex>& lock);

  Job job_;
  double timeout_;
  const ActivityTracker* activity_;
  Rendezvous rendezvous_;
  std::vector<int> watched_;

  std::mutex mutex_;
  std::condition_variable for_step_;
  std::condition_variable for_watchers_;
  Heartbeat own_;
  std::vector<Heartbeat> heard_;
  std::optional<Verdict> proposal_;
  std::optional<Verdict> verdict_;
  bool store_is_gone_ = false;
  bool run_has_unwound_ = false;
  bool stopping_ = false;

  std::thread talker_;
  std::thread judge_;
};

}  // namespace flowrun
