#pragma once

#include <vector>

#include "core/graph.h"

namespace flowrun {

/// Every key of a planned graph, with defaults filled in.
std::vector<Setting> list_settings(const Graph& graph);

}  // namespace flowrun
