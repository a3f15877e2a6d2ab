#pragma once

#include <set>
#include <string>

#include "core/graph.h"

namespace flowrun {

std::set<std::string> models_named_by(const GraphNode& node);
std::vector<const GraphFlow*> flows_run_by(const Graph& graph, const GraphNode& node);

/// The first node of a training that evaluates the flow, even if it is switched off; or null.
const GraphNode* evaluation_of(const Graph& graph, const GraphFlow& flow);

/// The models that the flow, or one that it evaluates, trains or overwrites.
std::set<std::string> models_changed_in(const Graph& graph, const GraphFlow& flow);

/// The models that the flow's nodes name, and those of the flows that it evaluates.
std::set<std::string> models_used_by(const Graph& graph, const GraphFlow& flow);

/// The models that have `weights` of their own, and that nothing changes.
std::set<std::string> frozen_models(const Graph& graph);

/// The graph without the models and optimizers that a run of the flow has no use for. Where it
/// does not train, a copy may be left without its original.
Graph with_only_needed(const Graph& graph, const GraphFlow& flow);

}  // namespace flowrun
