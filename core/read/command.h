#pragma once

#include <string>
#include <vector>

#include "core/graph.h"

// What a run keeps of the command that started it.
namespace flowrun {

/// The arguments in a form that means the same from any folder, as far as path params go.
std::vector<std::string> pinned_arguments(const std::vector<std::string>& overrides,
                                          const std::vector<GraphParam>& params);

/// The defaults of the params that the flow's `steps` and `until` read, directly or through others.
Literal length_params(const Literal& document, const std::string& flow);

}  // namespace flowrun
