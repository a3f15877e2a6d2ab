#pragma once

#include <filesystem>
#include <string>

#include "core/graph.h"
#include "runtime/dashboard/board.h"
#include "runtime/dashboard/run_status.h"
#include "runtime/dashboard/timed_graph.h"

namespace flowrun {

/// The text of report.html.
std::string report_page(const Graph& graph, const std::filesystem::path& folder,
                        const RunStatus& status, const Board& board, const TimedGraph& drawing);

}  // namespace flowrun
