#pragma once

#include <filesystem>

#include "core/graph.h"
#include "runtime/dashboard/board.h"
#include "runtime/dashboard/run_status.h"
#include "runtime/dashboard/timed_graph.h"
#include "runtime/host/profile.h"

namespace flowrun {

inline constexpr const char* report_file_name = "report.html";

/// Writes a run's report.html, and says how often that is affordable.
class ReportWriter {
 public:
  ReportWriter(const Graph& graph, std::filesystem::path folder);

  /// Returns when to write it next.
  Instant write(RunStatus status, const Board& board);

 private:
  const Graph* graph_;
  std::filesystem::path folder_;
  TimedGraph drawing_;
  Instant next_drawing_;
};

}  // namespace flowrun
