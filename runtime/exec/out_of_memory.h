#pragma once

#include <string>
#include <string_view>

#include "core/graph.h"

namespace flowrun {

inline constexpr const char* oversized_item_reason =
    "memory ran out while it was worked on; split it into shorter files";

/// What was asked for, and settings that would need less.
std::string out_of_memory_message(std::string_view message, const Graph& graph,
                                  const GraphFlow& flow);

}  // namespace flowrun
