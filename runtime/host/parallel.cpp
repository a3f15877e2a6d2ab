#include "runtime/parallel.h"

#include <ATen/Context.h>
#include <ATen/Parallel.h>
#include <dlfcn.h>

#include <algorithm>
#include <atomic>
#include <cfenv>
#include <exception>

namespace flowrun {
namespace {

using StartTeam = void (*)(void (*work)(void*), void* argument, unsigned threads, unsigned flags);

/// What g++ calls for `omp parallel`. The GNU, LLVM and Intel runtimes all export it.
StartTeam start_team() {
  static const auto start = reinterpret_cast<StartTeam>(::dlsym(RTLD_DEFAULT, "GOMP_parallel"));
  return start;
}

struct TaskQueue {
  std::int64_t tasks;
  int workers;
  const std::function<void(std::int64_t, int)>* body;
  std::atomic<std::int64_t> next_task = 0;
  std::atomic<int> next_worker = 0;
  std::atomic<bool> failed = false;
  std::exception_ptr error = nullptr;
};

void drain_queue(void* argument) {
  TaskQueue& queue = *static_cast<TaskQueue*>(argument);
  const int worker = queue.next_worker++;
  if (worker >= queue.workers) return;
  try {
    for (std::int64_t task = queue.next_task++; task < queue.tasks; task = queue.next_task++) {
      (*queue.body)(task, worker);
    }
  } catch (...) {
    if (!queue.failed.exchange(true)) queue.error = std::current_exception();
  }
}

void on_each_worker(void (*work)(void*)) {
  if (worker_count() > 1) {
    start_team()(work, nullptr, /*threads=*/0, /*flags=*/0);
  } else {
    work(nullptr);
  }
}

thread_local int flushing_depth = 0;
thread_local std::fenv_t before_flushing;

}  // namespace

int worker_count() {
  return start_team() == nullptr || at::in_parallel_region() ? 1 : at::get_num_threads();
}

void parallel_tasks(std::int64_t tasks, const std::function<void(std::int64_t, int)>& body) {
  TaskQueue queue{.tasks = tasks, .workers = worker_count(), .body = &body};
  if (tasks > 1 && queue.workers > 1) {
    // The whole team, as ATen asks for it: a smaller one makes libgomp end the spare threads.
    start_team()(drain_queue, &queue, /*threads=*/0, /*flags=*/0);
  } else {
    drain_queue(&queue);
  }
  if (queue.error) std::rethrow_exception(queue.error);
}

void parallel_for(std::int64_t count, std::int64_t grain,
                  const std::function<void(std::int64_t, std::int64_t)>& body) {
  if (count <= 0) return;
  const std::int64_t ranges =
      std::clamp<std::int64_t>(count / std::max<std::int64_t>(grain, 1), 1, worker_count());
  parallel_tasks(ranges, [&](std::int64_t range, int) {
    body(count * range / ranges, count * (range + 1) / ranges);
  });
}

FlushSubnormals::FlushSubnormals() {
  on_each_worker([](void* /*argument*/) {
    if (flushing_depth++ == 0) std::fegetenv(&before_flushing);
    at::Context::setFlushDenormal(true);
  });
}

FlushSubnormals::~FlushSubnormals() {
  on_each_worker([](void* /*argument*/) {
    if (flushing_depth == 1) std::fesetenv(&before_flushing);
    flushing_depth = std::max(0, flushing_depth - 1);
  });
}

}  // namespace flowrun
