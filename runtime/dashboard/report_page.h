#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "core/graph.h"
#include "runtime/dashboard/board.h"
#include "runtime/dashboard/run_status.h"
#include "runtime/dashboard/timed_graph.h"

namespace flowrun {

/// The text of report.html: the files in page/, and the run as JSON for their script to lay out.
std::string report_page(const Graph& graph, const std::filesystem::path& folder,
                        const RunStatus& status, const Board& board, const TimedGraph& drawing);

/// The files in page/ as one; the build generates this function.
std::string_view report_template();

}  // namespace flowrun
