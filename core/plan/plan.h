#pragma once

#include <set>

#include "core/graph.h"
#include "core/report.h"

// The passes that plan one flow, in the order they run.
namespace flowrun {

/// Finds the batch, gives each node its lane, and checks what is read across lanes.
void assign_lanes(GraphFlow& flow, Report& report);

/// Marks the nodes that can never run, or whose work nothing uses. Warns of those among the latter
/// that are not even `mentioned`.
void prune(GraphFlow& flow, const std::set<int>& mentioned, Report& report);

/// Finds each node's optimizer, and whether the flow trains.
void link_optimizers(GraphFlow& flow, const Graph& graph, Report& report);

/// Decides which nodes record a tape and which must not free one, and checks each gradient's path.
void plan_tapes(GraphFlow& flow, const Graph& graph, Report& report);

/// Finds the calls of a model that may run as one.
void plan_joint_calls(GraphFlow& flow, const Graph& graph);

/// The models that the node overwrites, or steps through its optimizer.
std::vector<std::string> models_changed_by(const GraphNode& node, const Graph& graph);

std::vector<std::string> models_of(const GraphOptimizer& optimizer);

/// Makes the node the subject of the next diagnostics.
inline Report& about(const GraphNode& node, const GraphFlow& flow, Report& report) {
  report.node = flow.name + "." + node.name;
  return report;
}

}  // namespace flowrun
