#pragma once

#include <string>

#include "core/graph.h"
#include "runtime/settings.h"

namespace flowrun {

/// The flow that `settings` mean. Throws InputError if there is none such.
const GraphFlow& choose_flow(const Graph& graph, const RunSettings& settings);

/// Runs one flow of a checked graph: resumes or initialises, rehearses, steps, and saves. Returns
/// 0, or 128 + n after signal n. Failures are thrown; see `exit_status_of`.
int run_graph(const Graph& graph, const RunSettings& settings);

}  // namespace flowrun
