#pragma once

#include <filesystem>
#include <optional>

#include "core/graph.h"
#include "runtime/host/settings.h"

namespace flowrun {

/// Where a flow with `builds_on` works.
struct BaseRun {
  std::filesystem::path out;   ///< The run that it trains in, or applies.
  std::filesystem::path init;  ///< The run that a training starts from; empty if there is none.
};

/// Given the folder of the first flow's run, each flow that builds on another has its own run in
/// flows/<name> of that one's. Nothing for a flow that builds on none.
std::optional<BaseRun> find_base_run(const Graph& graph, const RunSettings& settings);

}  // namespace flowrun
