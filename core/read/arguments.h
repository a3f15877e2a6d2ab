#pragma once

#include "core/load.h"
#include "core/report.h"

namespace flowrun {

/// Lays the preset and then the command line over the document, and takes the presets out of it.
/// Fills in the graph's `preset`, `presets` and `notices`.
void apply_arguments(const LoadRequest& request, Literal& document, Graph& graph, Report& report);

/// "batch" for "batch=8".
std::string key_of_argument(const std::string& argument);

/// Makes an earlier command's preset and arguments count wherever the request gives no others.
void put_below(LoadRequest& request, const std::string& preset,
               const std::vector<std::string>& arguments);

/// The value with each `${` in it escaped, so that it reads back as it is.
Literal escaped(Literal value);

}  // namespace flowrun
