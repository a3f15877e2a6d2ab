#pragma once

#include <string>
#include <vector>

#include "runtime/exec/flow_run.h"
#include "runtime/state/run_store.h"

namespace flowrun {

/// How a run's own flow has ended or paused.
struct Ending {
  double seconds = 0;
  int signal = 0;
  const RunStore* store = nullptr;  ///< Null unless this process has saved a training.
  std::optional<std::filesystem::path> report = {};
  std::vector<std::string> last_words = {};  ///< What nodes said as they finished.
  std::vector<NamedValue> outputs = {};
};

/// Says a run's last lines, and its result last of all.
void say_ending(const FlowRun& flow, const Ending& ending);

}  // namespace flowrun
