#pragma once

#include <string>
#include <vector>

#include "core/graph.h"

namespace flowrun {

/// Gives each param with a `fact` that value of its model, unless the command line sets it.
/// `declared` is the graph as it reads before. Returns what changed, as "name = value".
std::vector<std::string> adopt_facts(const Graph& declared, bool may_run_code, Literal& document);

}  // namespace flowrun
