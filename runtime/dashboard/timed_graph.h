#pragma once

#include <string>

#include "core/graph.h"

namespace flowrun {

/// A run's flow, coloured by time.
struct TimedGraph {
  std::string svg = {};
  std::string why_not = {};  ///< When there is no drawing.
  bool too_slow = false;     ///< Another try would only hold up the run again.
};

/// `timings` is the text of timings.json.
TimedGraph draw_timed_graph(const Graph& graph, const std::string& timings);

}  // namespace flowrun
