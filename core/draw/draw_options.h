#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "core/diagnostic.h"

namespace flowrun {

struct DrawOptions {
  std::string flow = {};  ///< Empty for all flows.
  /// Measured working time, keyed "flow.node". If there is any, it colours the nodes.
  std::map<std::string, double> seconds = {};
  std::int64_t steps = 0;  ///< That `seconds` cover. If given, times are shown per step.
  /// The time that shares are taken of; by default, the sum over the costliest flow.
  double run_seconds = 0;
  /// Of the tensors that a run saw first, such as "[8, 1, 6000]", keyed "flow.node.output".
  std::map<std::string, std::string> shapes = {};
  bool unfold_all = false;
  /// Subgraphs to show the inside of: "judge", "train.judge", or a subgraph's own name.
  std::vector<std::string> unfold = {};
  Diagnostics diagnostics = {};  ///< The errors among them are marked.
};

}  // namespace flowrun
