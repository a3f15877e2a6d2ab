#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <deque>
#include <map>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "core/graph.h"

namespace flowrun {

using Instant = std::chrono::steady_clock::time_point;

inline Instant now() { return std::chrono::steady_clock::now(); }
inline double seconds_between(Instant from, Instant to) {
  return std::chrono::duration<double>(to - from).count();
}

/// The time that one node, or one job of the engine, has spent in one lane.
struct Account {
  std::string flow;
  std::string node;
  Lane lane = Lane::step;
  std::atomic<std::int64_t> calls = 0;
  std::atomic<double> working = 0;  ///< Seconds, summed over threads.
  /// Seconds that its work stood in a queue; for `batch`, that the step waited for it.
  std::atomic<double> waiting = 0;
  /// By output, the shapes of the tensors that the node first yielded.
  std::map<std::string, std::vector<std::int64_t>> shapes;
  std::once_flag has_shapes;
};

/// Where a run's time goes. Any thread may use it.
class Profile {
 public:
  /// One stretch of work, for a trace.
  struct Event {
    const Account* account;
    std::thread::id thread;
    Instant began;
    Instant ended;
    std::int64_t step;
    bool waiting;
  };

  /// Opened on first use, and valid as long as the profile.
  Account& account(const std::string& flow, const std::string& node, Lane lane);
  /// Only while no other thread is opening one.
  [[nodiscard]] const std::deque<Account>& accounts() const { return accounts_; }

  /// Nothing is recorded before this. With `trace`, events are kept too, up to a limit.
  void begin(bool trace);
  void add_work(Account& account, Instant began, std::int64_t step);
  /// The calling thread has been idle since `began`, waiting for the account's node.
  void add_stall(Account& account, Instant began, std::int64_t step);
  void add_queueing(Account& account, Instant since) const;

  [[nodiscard]] Instant began() const { return began_; }
  [[nodiscard]] std::vector<Event> events() const;
  [[nodiscard]] bool dropped_events() const { return dropped_events_; }

 private:
  void keep(const Event& event);

  std::atomic<bool> recording_ = false;
  std::atomic<bool> dropped_events_ = false;
  bool tracing_ = false;
  Instant began_;
  mutable std::mutex mutex_;
  std::deque<Account> accounts_;
  std::vector<Event> events_;
};

/// Books its own lifetime as work.
class Working {
 public:
  Working(Profile& profile, Account& account, std::int64_t step)
      : profile_(&profile), account_(&account), step_(step) {}
  Working(const Working&) = delete;
  Working& operator=(const Working&) = delete;
  ~Working() { profile_->add_work(*account_, began_, step_); }

 private:
  Profile* profile_;
  Account* account_;
  std::int64_t step_;
  Instant began_ = now();
};

}  // namespace flowrun
