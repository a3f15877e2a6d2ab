#pragma once

#include <string>
#include <vector>

#include "core/graph.h"
#include "runtime/host/settings.h"

// Models without `weights` that another graph trains first: `trained_by`.
namespace flowrun {

struct Prerequisites {
  int status = 0;  ///< Not 0 if a signal stopped one of them.
  /// What gives the models their weights when the graph is loaded again.
  std::vector<std::string> overrides = {};
};

/// Brings each such run, in a folder within the graph's own, to its end. A process that does not
/// `lead` its job only waits for that.
Prerequisites train_prerequisites(const Graph& graph, const RunSettings& settings, bool lead);

}  // namespace flowrun
