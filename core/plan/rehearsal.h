#pragma once

#include "core/graph.h"

namespace flowrun {

/// Finds the terms of each node's `when` that are guards. A rehearsal forces all others.
void find_guards(GraphFlow& flow);

/// Whether a rehearsal gives the node the turn and the inputs that the real step will. An
/// evaluation may come after any amount of training.
bool is_rehearsed_faithfully(const GraphFlow& flow, const GraphNode& asked, bool evaluation);

}  // namespace flowrun
