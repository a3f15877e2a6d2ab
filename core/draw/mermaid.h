#pragma once

#include <string>

#include "core/draw/draw_options.h"
#include "core/graph.h"

namespace flowrun {

/// The graph, which may have errors, as a Mermaid flowchart.
std::string draw_mermaid(const Graph& graph, const DrawOptions& options = {});

}  // namespace flowrun
