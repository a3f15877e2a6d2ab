#include "runtime/host/profile.h"

#include <algorithm>

namespace flowrun {

Account& Profile::account(const std::string& flow, const std::string& node, Lane lane) {
  const std::scoped_lock lock(mutex_);
  const auto found = std::ranges::find_if(accounts_, [&](const Account& account) {
    return account.lane == lane && account.node == node && account.flow == flow;
  });
  if (found != accounts_.end()) return *found;
  Account& opened = accounts_.emplace_back();
  opened.flow = flow;
  opened.node = node;
  opened.lane = lane;
  return opened;
}

void Profile::begin(bool trace) {
  constexpr std::size_t most_events = 1'000'000;
  if (trace) events_.reserve(most_events);
  tracing_ = trace;
  began_ = now();
  recording_ = true;
}

void Profile::add_work(Account& account, Instant began, std::int64_t step) {
  if (!recording_) return;
  const Instant ended = now();
  ++account.calls;
  account.working += seconds_between(began, ended);
  keep({&account, std::this_thread::get_id(), began, ended, step, /*waiting=*/false});
}

void Profile::add_stall(Account& account, Instant began, std::int64_t step) {
  if (!recording_) return;
  const Instant ended = now();
  account.waiting += seconds_between(began, ended);
  keep({&account, std::this_thread::get_id(), began, ended, step, /*waiting=*/true});
}

void Profile::add_queueing(Account& account, Instant since) const {
  if (recording_) account.waiting += seconds_between(since, now());
}

void Profile::keep(const Event& event) {
  if (!tracing_) return;
  const std::scoped_lock lock(mutex_);
  if (events_.size() < events_.capacity()) {
    events_.push_back(event);
  } else {
    dropped_events_ = true;
  }
}

std::vector<Profile::Event> Profile::events() const {
  const std::scoped_lock lock(mutex_);
  return events_;
}

}  // namespace flowrun
