#pragma once

#include <cstdint>
#include <string>

#include "runtime/host/profile.h"

namespace flowrun {

/// What the run's own flow did while the profile was recording.
struct TimedRun {
  const GraphFlow* flow = nullptr;
  std::int64_t steps = 0;
  double seconds = 0;
  int data_threads = 1;  ///< 0 for a serial run.
};

/// A few lines: the costliest nodes, the bottleneck, and what to try about it.
std::string time_table(const Profile& profile, const TimedRun& run);

/// Every account, as the text of timings.json.
std::string timings_json(const Profile& profile, const TimedRun& run);

/// The events in Chrome's trace format, with a row for each thread.
std::string trace_json(const Profile& profile);

}  // namespace flowrun
