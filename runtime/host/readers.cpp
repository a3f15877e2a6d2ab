#include "runtime/host/readers.h"

#include <sched.h>

#include <algorithm>
#include <utility>

#include "runtime/host/profile.h"
#include "runtime/threading.h"

namespace flowrun {
namespace {

thread_local double seconds_waited_for_files = 0;

}  // namespace

WaitingForFile::WaitingForFile() : began_(now()) {}

WaitingForFile::~WaitingForFile() { seconds_waited_for_files += seconds_between(began_, now()); }

void run_as_batch_job() {
  const sched_param no_priority{};
  ::sched_setscheduler(0, SCHED_BATCH, &no_priority);
}

Readers::~Readers() {
  {
    const std::scoped_lock lock(mutex_);
    ends_ = true;
  }
  wakeup_.notify_all();
  for (std::thread& thread : threads_) thread.join();
}

void Readers::post(std::function<void()> job) {
  const std::scoped_lock lock(mutex_);
  jobs_.push_back(std::move(job));
  wake_enough();
}

int Readers::width() const {
  const std::scoped_lock lock(mutex_);
  return width_while_locked();
}

int Readers::width_while_locked() const {
  const double waiters = working_seconds_ > 0 ? cores_ * waiting_seconds_ / working_seconds_ : 0;
  return cores_ + static_cast<int>(std::min<double>(waiters, most));
}

void Readers::wake_enough() {
  while (awake_ < width_while_locked() && to_wake_ < std::ssize(jobs_)) {
    ++to_wake_;
    if (++awake_ > std::ssize(threads_)) {
      threads_.emplace_back([this] { work(); });
    } else {
      wakeup_.notify_one();
    }
  }
}

void Readers::work() {
  constexpr double decay = 0.95;
  run_as_batch_job();
  std::unique_lock lock(mutex_);
  while (true) {
    wakeup_.wait(lock, [&] { return ends_ || to_wake_ > 0; });
    if (ends_) return;
    --to_wake_;
    while (!jobs_.empty() && awake_ <= width_while_locked()) {
      const std::function<void()> job = std::move(jobs_.front());
      jobs_.pop_front();
      lock.unlock();
      const Instant began = now();
      job();
      const double waited = std::exchange(seconds_waited_for_files, 0);
      const double worked = seconds_between(began, now()) - waited;
      lock.lock();
      waiting_seconds_ = (decay * waiting_seconds_) + waited;
      working_seconds_ = (decay * working_seconds_) + worked;
      wake_enough();
    }
    --awake_;
  }
}

}  // namespace flowrun
