#pragma once

#include <vector>

#include "core/graph.h"

namespace flowrun {

/// Every expression of the node: wires, `when`, `every`, `otherwise` and schedules.
std::vector<const Expr*> expressions_of(const GraphNode& node);

/// Calls `visit` on each part of the expression that reads a node.
template <class Visit>
void for_each_read(const Expr& expr, const Visit& visit) {
  for_each_part(expr, [&](const Expr& part) {
    if (part.kind == Expr::Kind::wire) visit(part);
  });
}

/// It has `root` inputs.
bool differentiates(const GraphNode& node);

}  // namespace flowrun
