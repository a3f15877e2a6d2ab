#pragma once

#include <set>
#include <string>

#include "core/graph.h"

namespace flowrun {

/// The parts of a graph that some result depends on.
struct Influence {
  std::set<std::string> nodes;  ///< "flow.node"
  std::set<std::string> wires;  ///< "flow.node.in.port"
  std::set<std::string> flows;  ///< Their data, length and precision count.
  std::set<std::string> models;
};

/// What the weights and the state of a run of the flow depend on.
Influence what_steers(const Graph& graph, const GraphFlow& flow);

/// What the score depends on by which that run chooses its best checkpoint.
Influence what_scores(const Graph& graph, const GraphFlow& flow);

}  // namespace flowrun
