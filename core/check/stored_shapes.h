#pragma once

#include "core/load.h"
#include "core/report.h"

namespace flowrun {

/// Writes into the document the options that the models' starting weights were made with. An option
/// that is just a param changes that param, so that the data follows. What the command line sets
/// stays. `declared` is the graph as it reads before. Returns the names of the models that changed.
std::vector<std::string> adopt_stored_shapes(const LoadRequest& request, const Graph& declared,
                                             Literal& document, Report& report);

/// The same for the params that stored models `remember`. Returns whether it set any.
bool adopt_remembered_params(const LoadRequest& request, const Graph& declared, Literal& document,
                             Report& report);

}  // namespace flowrun
