#include "runtime/host/background_lane.h"

#include <tbb/flow_graph.h>
#include <tbb/task_arena.h>

#include <condition_variable>
#include <mutex>
#include <optional>

#include "runtime/host/threads.h"

namespace flowrun {

struct BackgroundLane::Queue {
  using Job = std::function<void()>;

  Queue() {
    arena.execute([this] {
      graph.emplace();
      writer.emplace(*graph, tbb::flow::serial, [this](const Job& job) { run(job); });
    });
  }

  void run(const Job& job) {
    std::exception_ptr error;
    try {
      const SingleThreadGuard single_thread;
      if (!failure) job();
    } catch (...) {
      error = std::current_exception();
    }
    const std::scoped_lock lock(mutex);
    if (error) failure = error;
    ++done;
    progressed.notify_all();
  }

  std::mutex mutex;
  std::condition_variable progressed;
  std::int64_t done = 0;
  std::exception_ptr failure;  // Only the job's thread writes it.
  tbb::task_arena arena{1, 0};
  std::optional<tbb::flow::graph> graph;
  std::optional<tbb::flow::function_node<Job>> writer;
};

BackgroundLane::BackgroundLane(bool serial) : serial_(serial), queue_(std::make_unique<Queue>()) {}

BackgroundLane::~BackgroundLane() { queue_->graph->wait_for_all(); }

std::int64_t BackgroundLane::post(const std::function<void()>& job) {
  constexpr std::int64_t most_pending = 256;
  wait_for(posted_ - most_pending);
  if (serial_) {
    queue_->run(job);
  } else {
    queue_->writer->try_put(job);
  }
  return ++posted_;
}

void BackgroundLane::wait_for(std::int64_t job) {
  std::unique_lock lock(queue_->mutex);
  queue_->progressed.wait(lock, [&] { return queue_->done >= job; });
  if (queue_->failure) std::rethrow_exception(queue_->failure);
}

}  // namespace flowrun
