#include "runtime/ranks/monitor.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <unistd.h>

#include <array>
#include <iostream>
#include <numeric>

#include "runtime/host/profile.h"
#include "runtime/host/signals.h"
#include "runtime/ranks/activity.h"

namespace flowrun {
namespace {

using namespace std::chrono_literals;

// Time is counted in ticks, so that a job that was suspended as a whole does not end on waking.
constexpr std::chrono::duration<double> tick = 200ms;
constexpr int ticks_for_the_store_to_answer = 10;
constexpr auto time_to_finish_writing = 25s;

std::string machine_name() {
  std::array<char, 256> name{};
  ::gethostname(name.data(), name.size() - 1);
  return name.data();
}

void take_in(Sighting& seen, const Heartbeat& beat) {
  const auto since = [](bool changed, double seconds) {
    return changed ? 0 : seconds + tick.count();
  };
  seen.silent = since(beat.count != seen.beat.count, seen.silent);
  seen.still = since(beat.moves != seen.beat.moves || beat.calls != seen.beat.calls, seen.still);
  seen.broken = since(beat.broken_link.empty(), seen.broken);
  seen.beat = beat;
}

[[noreturn]] void throw_job_ended() { throw std::runtime_error("the job has ended"); }

}  // namespace

Monitor::Monitor(const Job& job, double timeout, const ActivityTracker& activity)
    : job_(job),
      timeout_(timeout),
      activity_(&activity),
      rendezvous_(job, Rendezvous::Role::guest, timeout),
      watched_(job.place.rank == 0 ? job.place.size : 1),
      own_{.machine = machine_name()},
      heard_(watched_.size()) {
  std::iota(watched_.begin(), watched_.end(), 0);
  rendezvous_.post(job.place.rank, own_);
  wait_for_all_to_come();
  talker_ = std::thread([this] { keep_talking(); });
  judge_ = std::thread([this] { keep_judging(); });
}

void Monitor::wait_for_all_to_come() {
  std::vector<int> missing(job_.place.size);
  std::iota(missing.begin(), missing.end(), 0);
  for (const Instant began = now();; std::this_thread::sleep_for(20ms)) {
    while (!missing.empty() && rendezvous_.has_come(missing.back())) missing.pop_back();
    if (missing.empty()) return;
    if (const auto verdict = rendezvous_.verdict()) {
      if (verdict->speaker == Verdict::nobody) ::_exit(verdict->status);
      throw std::runtime_error(verdict->message);
    }
    // A signal soon after the start waits for ranks that are merely a moment behind.
    const double waited = seconds_between(began, now());
    if (stop_signal() != 0 && waited > 5) ::_exit(128 + stop_signal());
    if (waited < timeout_) continue;
    std::erase_if(missing, [this](int rank) { return rendezvous_.has_come(rank); });
    if (missing.empty()) return;
    const std::string message = fmt::format(
        "rank {} of {} did not join within {:g} s; see that it was started, and can reach {}:{}",
        fmt::join(missing, ", "), job_.place.size, timeout_, job_.host, job_.port);
    if (rendezvous_.propose({.message = message})) std::this_thread::sleep_for(tick);
    throw std::runtime_error(message);
  }
}

void Monitor::count_call() {
  const std::scoped_lock lock(mutex_);
  if (verdict_) throw_job_ended();
  ++own_.calls;
}

void Monitor::wait_for_ranks(const std::function<bool()>& done) {
  std::unique_lock lock(mutex_);
  own_.waiting = true;
  for_step_.wait(lock, [&] { return verdict_ || done(); });
  own_.waiting = false;
  if (verdict_) throw_job_ended();
}

void Monitor::wake() {
  const std::scoped_lock lock(mutex_);
  for_step_.notify_all();
}

void Monitor::wait_for_cause(const std::string& error) {
  std::unique_lock lock(mutex_);
  own_.broken_link = error;
  for_step_.wait(lock, [this] { return verdict_.has_value(); });
  throw_job_ended();
}

void Monitor::end_job(Verdict verdict) {
  std::unique_lock lock(mutex_);
  // When all ranks fail alike, rank 0's words are the ones to print.
  if (job_.place.rank != 0)
    for_step_.wait_for(lock, 3 * tick, [this] { return verdict_.has_value(); });
  if (!proposal_) proposal_ = std::move(verdict);
  run_has_unwound_ = true;
  for_watchers_.notify_all();
  while (true) for_step_.wait(lock);
}

void Monitor::stop() {
  {
    const std::scoped_lock lock(mutex_);
    stopping_ = true;
    for_watchers_.notify_all();
  }
  if (talker_.joinable()) talker_.join();
  if (judge_.joinable()) judge_.join();
}

void Monitor::talk() {
  const ActivityTracker::Report report = activity_->report();
  std::unique_lock lock(mutex_);
  ++own_.count;
  own_.moves = report.moves;
  own_.place = report.place;
  const Heartbeat beat = own_;
  const std::optional<Verdict> proposal = proposal_;
  lock.unlock();

  rendezvous_.post(job_.place.rank, beat);
  const bool ours = proposal && rendezvous_.propose(*proposal);
  const std::optional<Verdict> verdict = ours ? proposal : rendezvous_.verdict();
  std::vector<Heartbeat> heard = rendezvous_.heartbeats(watched_);

  lock.lock();
  heard_ = std::move(heard);
  if (verdict && !verdict_) {
    verdict_ = verdict;
    for_watchers_.notify_all();
  }
}

void Monitor::keep_talking() {
  try {
    while (true) {
      talk();
      std::unique_lock lock(mutex_);
      if (stopping_ || verdict_) return;
      for_watchers_.wait_for(lock, tick / 2);
    }
  } catch (const std::exception& error) {
    const std::scoped_lock lock(mutex_);
    store_is_gone_ = true;
    own_.broken_link = error.what();
  }
}

void Monitor::keep_judging() {
  const int rank = job_.place.rank;
  std::vector<Sighting> sightings;
  for (const int watched : watched_) sightings.push_back({.rank = watched});
  if (rank != 0) sightings.push_back({.rank = rank});

  std::unique_lock lock(mutex_);
  for (int unanswered = 0; !verdict_;) {
    for_watchers_.wait_for(lock, tick, [this] { return stopping_ || verdict_; });
    if (stopping_) return;
    for (std::size_t i = 0; i < heard_.size(); ++i) take_in(sightings[i], heard_[i]);
    // A rank knows that it lives, whatever the store says.
    Sighting& self = rank == 0 ? sightings.front() : sightings.back();
    if (rank != 0) take_in(self, own_);
    self.silent = 0;
    if (store_is_gone_) self.broken = std::max(self.broken, tick.count());

    if (!proposal_) {
      proposal_ = judge(sightings, timeout_, /*sees_all=*/rank == 0);
      if (proposal_) proposal_->speaker = rank;
    } else if (!verdict_ && (store_is_gone_ || ++unanswered > ticks_for_the_store_to_answer)) {
      verdict_ = proposal_;
      verdict_->speaker = rank;
    }
  }
  exit_by_verdict(lock);
}

void Monitor::exit_by_verdict(std::unique_lock<std::mutex>& lock) {
  const Ranks::Place& place = job_.place;
  const Verdict verdict = *verdict_;
  for_step_.notify_all();
  // Each machine's log gets the cause.
  if (verdict.speaker == place.rank ||
      (verdict.speaker != Verdict::nobody && place.local_rank == 0))
    std::cerr << "error: " + verdict.message + '\n';
  if (place.rank == 0 && verdict.culprit != 0)
    for_watchers_.wait_for(lock, time_to_finish_writing, [this] { return run_has_unwound_; });
  lock.unlock();
  // The others must read the verdict before the store goes, or a launcher kills them.
  std::this_thread::sleep_for((place.rank == 0 ? 3 : 2) * tick);
  ::_exit(verdict.status);
}

}  // namespace flowrun
