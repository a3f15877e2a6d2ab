#pragma once

#include <string>
#include <string_view>

#include "core/graph.h"

namespace flowrun {

/// The graph in Graphviz's DOT language: one flow, or all of them if `flow` is empty. Pruned nodes
/// are left out, unless their `otherwise` is read.
std::string draw_dot(const Graph& graph, std::string_view flow = {});

}  // namespace flowrun
