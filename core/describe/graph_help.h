#pragma once

#include <filesystem>
#include <string>

#include "core/graph.h"

namespace flowrun {

/// The comment that opens the graph's file, then its params, presets and flows, for a terminal.
std::string graph_help(const Graph& graph, const std::filesystem::path& file);

}  // namespace flowrun
