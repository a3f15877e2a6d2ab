#pragma once

#include <cstdint>
#include <functional>

// Loops on LibTorch's own threads. `at::parallel_for` is inline, and so serial in code that is not
// compiled with OpenMP; compiling with it could bring a second OpenMP runtime into the process.
namespace flowrun {

/// How many threads a loop started on this thread may use: 1 inside another loop.
int worker_count();

/// Calls `body(task, worker)` for each task below `tasks`. Free workers take the next task, so a
/// result must not depend on `worker`, which is below `worker_count()` and serves to pick scratch
/// memory. The first exception is rethrown.
void parallel_tasks(std::int64_t tasks, const std::function<void(std::int64_t, int)>& body);

/// Calls `body(begin, end)` on ranges that cover [0, count): at most one for each worker, and none
/// shorter than `grain` unless it is the only one.
void parallel_for(std::int64_t count, std::int64_t grain,
                  const std::function<void(std::int64_t, std::int64_t)>& body);

/// While it lives, this thread and its workers take numbers below 1e-38 as zero. Many processors
/// need a hundred times as long for those, and a saturated loss fills a backward pass with them.
class FlushSubnormals {
 public:
  FlushSubnormals();
  FlushSubnormals(const FlushSubnormals&) = delete;
  FlushSubnormals& operator=(const FlushSubnormals&) = delete;
  ~FlushSubnormals();
};

}  // namespace flowrun
