#pragma once

#include <string>

#include "core/expand/scope.h"

namespace flowrun {

/// Keeps what a drawing can show of a node that has a mistake: the nodes that its table names, and
/// the node itself if it was left out. `prefix` is that of the subgraph around it.
void keep_remains(const Literal::Entry& node, const std::string& prefix, const NodeScope& scope,
                  bool left_out, GraphFlow& flow);

}  // namespace flowrun
