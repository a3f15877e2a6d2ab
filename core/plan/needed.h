#pragma once

#include "core/graph.h"

namespace flowrun {

/// The graph without the models and optimizers that a flow which does not train has no use for. A
/// copy may be left without its original.
Graph with_only_needed(const Graph& graph, const GraphFlow& flow);

}  // namespace flowrun
