#include "runtime/host/threads.h"

#include <ATen/Parallel.h>
#include <ATen/core/grad_mode.h>
#include <dlfcn.h>
#include <tbb/global_control.h>
#include <tbb/task_arena.h>
#include <tbb/task_scheduler_observer.h>

#include <algorithm>
#include <utility>

#include "core/environment.h"

namespace flowrun {
namespace {

/// For the calling thread alone. `at::set_num_threads` also changes process-wide settings and
/// drops oneDNN's caches. These symbols come from whichever libraries LibTorch was built with.
void set_own_compute_threads(int count) {
  static const auto openmp =
      reinterpret_cast<void (*)(int)>(::dlsym(RTLD_DEFAULT, "omp_set_num_threads"));
  static const auto mkl =
      reinterpret_cast<int (*)(int)>(::dlsym(RTLD_DEFAULT, "MKL_Set_Num_Threads_Local"));
  if (openmp != nullptr) openmp(count);
  if (mkl != nullptr) mkl(count);
}

}  // namespace

class LowPriorityWorkers : public tbb::task_scheduler_observer {
 public:
  explicit LowPriorityWorkers(tbb::task_arena& arena) : task_scheduler_observer(arena) {
    observe(true);
  }
  LowPriorityWorkers(const LowPriorityWorkers&) = delete;
  LowPriorityWorkers& operator=(const LowPriorityWorkers&) = delete;
  ~LowPriorityWorkers() override { observe(false); }

  void on_scheduler_entry(bool is_worker) override {
    thread_local bool marked = false;
    if (is_worker && !std::exchange(marked, true)) run_as_batch_job();
  }
};

struct Threads::Workers {
  // The limit counts the caller and the background worker too.
  explicit Workers(int data)
      : limit(tbb::global_control::max_allowed_parallelism, data + 2), data_arena(data, 0) {}

  tbb::global_control limit;
  tbb::task_arena data_arena;
  LowPriorityWorkers low_priority{data_arena};
};

Threads::Threads(int compute, int data, int cores)
    : compute_(at::get_num_threads()),
      data_(data > 0 ? data : cores),
      workers_(std::make_unique<Workers>(data_)) {
  if (compute > 0) {
    compute_ = compute;
  } else if (!environment_variable("OMP_NUM_THREADS")) {
    compute_ = std::min(compute_, cores);
  }
  at::set_num_threads(compute_);
}

Threads::~Threads() = default;

void Threads::in_data_arena(const std::function<void()>& build) {
  workers_->data_arena.execute(build);
}

SingleThreadGuard::SingleThreadGuard()
    : threads_before_(at::get_num_threads()), grad_before_(at::GradMode::is_enabled()) {
  set_own_compute_threads(1);
  at::GradMode::set_enabled(false);
}

SingleThreadGuard::~SingleThreadGuard() {
  set_own_compute_threads(threads_before_);
  at::GradMode::set_enabled(grad_before_);
}

}  // namespace flowrun
