#pragma once

#include <cstdint>
#include <filesystem>
#include <limits>
#include <optional>
#include <string>

#include "runtime/store/checkpoint.h"
#include "runtime/store/metrics_file.h"

// What a run has achieved, as its folder tells it.
namespace flowrun {

/// The file of a checkpoint that has the state of nodes which only observe.
inline constexpr const char* observers_file = "run.observers";

struct BestScore {
  std::int64_t step = 0;
  std::string metric;  ///< As metrics.jsonl names it, or else the `checkpoint` node's expression.
  double value = 0;
  bool lowest = true;  ///< Lower is better.
};

/// Nothing if the run follows no score, or has had none. It needs the `observers_file`.
std::optional<BestScore> best_score(const Checkpoint& checkpoint);

/// The last value, up to a step, of each metric that an evaluation has logged. For a run without
/// any, those of the training `flow` itself.
Metrics scores_of(const std::filesystem::path& run, const std::string& flow,
                  std::int64_t step = std::numeric_limits<std::int64_t>::max());

}  // namespace flowrun
