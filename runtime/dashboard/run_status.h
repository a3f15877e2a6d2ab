#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "runtime/store/scores.h"

namespace flowrun {

/// Where a run stands, for its report.
struct RunStatus {
  enum class State { running, paused, finished, failed };

  State state = State::running;
  std::int64_t step = 0;
  std::optional<std::int64_t> steps = {};
  std::size_t skipped_files = 0;
  std::optional<BestScore> best = {};
  std::string timings = {};  ///< As in timings.json; empty for those in the run folder.
};

}  // namespace flowrun
