#pragma once

#include <atomic>
#include <cstdint>

namespace flowrun::standin {

/// What the device has done since it was loaded.
struct Counters {
  std::atomic<std::int64_t> launches = 0;  ///< Operations, but for views and allocations.
  std::atomic<std::int64_t> waits = 0;     ///< Where CUDA would make the host wait.
  std::atomic<std::int64_t> upload_bytes = 0;
  std::atomic<std::int64_t> collectives = 0;
  std::atomic<std::int64_t> collective_bytes = 0;
  std::atomic<bool> warns_of_waits = false;
};

Counters& counters();

/// Launches and waits count only on the step's thread, since no other can hold the step up.
void count_on_this_thread();

/// `name` says what it was, for FLOWRUN_STANDIN_TRACE.
void count_launch(const char* name);
void count_wait(const char* name);

}  // namespace flowrun::standin
