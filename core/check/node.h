#pragma once

#include <optional>
#include <string>

#include "core/expand/scope.h"

namespace flowrun {

/// Checks one node's table against its type. Nothing if a mistake leaves its outputs unknown.
std::optional<GraphNode> check_node(const Literal& table, const NodeSpec& spec, NodeScope& scope,
                                    const Place& place);

/// The table's `in` after `${...}`, as a table by port. A lone wire goes under `first_port`.
std::optional<Literal> read_inputs(const Literal& table, const std::string& first_port,
                                   const Place& place);

}  // namespace flowrun
