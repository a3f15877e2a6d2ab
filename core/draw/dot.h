#pragma once

#include <string>

#include "core/draw/draw_options.h"
#include "core/graph.h"

namespace flowrun {

/// The graph, which may have errors, in Graphviz's DOT language.
std::string draw_dot(const Graph& graph, const DrawOptions& options = {});

}  // namespace flowrun
