#pragma once

#include <string>
#include <vector>

#include "core/expand/scope.h"

namespace flowrun {

/// Fills in the node's `when`, `every` and `needs`. A `when` that always holds is left out.
void read_conditions(const Literal& table, NodeScope& scope, const Place& place, GraphNode& node);

/// Nothing if the table has no `otherwise`; else an entry for each of `ports`.
std::vector<std::optional<Expr>> read_otherwise(const Literal& table,
                                                const std::vector<std::string>& ports,
                                                NodeScope& scope, const Place& place);

/// Its `when` can never hold.
bool is_switched_off(const GraphNode& node);

}  // namespace flowrun
