#pragma once

#include "core/graph.h"
#include "runtime/settings.h"

namespace flowrun {

/// Runs one flow of a checked graph: resumes or initialises, rehearses, steps, and saves. Returns
/// 0, or 128 + n after signal n. Failures are thrown; see `exit_status_of`.
int run_graph(const Graph& graph, const RunSettings& settings);

}  // namespace flowrun
