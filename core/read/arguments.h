#pragma once

#include "core/load.h"
#include "core/report.h"

namespace flowrun {

/// Lays the preset and then the command line over the document, and takes the presets out of it.
/// Fills in the graph's `preset`, `presets` and `notices`.
void apply_arguments(const LoadRequest& request, Literal& document, Graph& graph, Report& report);

/// The value with each `${` in it escaped, so that it reads back as it is.
Literal escaped(Literal value);

}  // namespace flowrun
