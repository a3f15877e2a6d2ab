#pragma once

#include "core/graph.h"
#include "runtime/host/settings.h"
#include "runtime/ranks.h"

namespace flowrun {

/// The flow that the settings name. Throws InputError if there is none.
const GraphFlow& choose_flow(const Graph& graph, const RunSettings& settings);

/// Runs one flow of a checked graph: resumes or initialises, rehearses, steps, and saves. Returns
/// 0, or 128 + n after signal n. Failures are thrown; see `exit_status_of`.
int run_graph(const Graph& graph, const RunSettings& settings, Ranks& ranks = Ranks::alone());

std::filesystem::path run_folder_of(const Graph& graph, const RunSettings& settings);

}  // namespace flowrun
