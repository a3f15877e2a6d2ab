#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "runtime/store/scores.h"

namespace flowrun {

using NamedTexts = std::vector<std::pair<std::string, std::string>>;

/// What a run folder tells of its run. The run may be going on.
struct RunRecord {
  /// Throws InputError if its graph.toml cannot be read.
  explicit RunRecord(std::filesystem::path run);

  std::filesystem::path folder;
  std::string name;  ///< The folder's.
  std::string graph_text;
  /// Its graph, preset and parent, its params, and the keys that its command has set.
  NamedTexts choices;
  std::vector<Setting> settings;  ///< Those of its newest checkpoint.
  std::int64_t step = 0;
  std::optional<BestScore> best;
  Metrics scores;  ///< At the best step, or else the last.
};

/// The runs that these paths are or hold, with names that tell them apart. What is neither is
/// passed over with a warning. Throws InputError if a path is missing, or if there is no run.
std::vector<RunRecord> read_runs(const std::vector<std::filesystem::path>& paths);

}  // namespace flowrun
