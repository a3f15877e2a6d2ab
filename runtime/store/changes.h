#pragma once

#include <string>
#include <vector>

#include "core/graph.h"

namespace flowrun {

/// One way in which a start of a run differs from the one before.
struct Change {
  std::string what;
  bool harmless = false;
  bool scores = false;  ///< Earlier scores cannot be compared with later ones.
  std::string key = {};
};

/// Key by key, between a stored run of the flow and the graph.
std::vector<Change> setting_changes(const std::vector<Setting>& before, const Graph& graph,
                                    const std::string& flow);

}  // namespace flowrun
