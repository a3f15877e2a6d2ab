#pragma once

#include <string>
#include <vector>

#include "core/graph.h"

namespace flowrun {

/// Every key of a planned graph, with defaults filled in, and what it means to a run of the flow.
std::vector<Setting> list_settings(const Graph& graph, const std::string& flow);

}  // namespace flowrun
