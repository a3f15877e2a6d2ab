#include "core/plan/reads.h"

#include <algorithm>

namespace flowrun {

std::vector<const Expr*> expressions_of(const GraphNode& node) {
  std::vector<const Expr*> all;
  for (const Wire& wire : node.wires) all.push_back(&wire.expr);
  if (node.when) all.push_back(&*node.when);
  if (node.every) all.push_back(&node.every->interval);
  for (const std::optional<Expr>& expr : node.otherwise) {
    if (expr) all.push_back(&*expr);
  }
  for (const auto& schedule : node.options.expressions) all.push_back(&schedule.second);
  return all;
}

bool differentiates(const GraphNode& node) {
  return std::ranges::count(node.wires, Gradient::root, &Wire::gradient) > 0;
}

}  // namespace flowrun
