#include "core/draw/flow_view.h"

#include <algorithm>
#include <set>

#include "core/check/conditions.h"
#include "core/expr/fold.h"
#include "core/plan/reads.h"

namespace flowrun::draw {

FlowView::FlowView(const Graph& whole, const GraphFlow& one, const DrawOptions& options)
    : graph(whole),
      flow(one),
      choices(options),
      folding(one, options),
      sound_(one.faulty_nodes.empty() && one.loose_wires.empty() &&
             std::ranges::count(options.diagnostics, Diagnostic::Severity::error,
                                &Diagnostic::severity) == 0) {}

bool FlowView::shows(const GraphNode& node) const {
  const bool is_settled = node.spec->role == Role::require && !node.wires.empty() &&
                          constant_truth(node.wires[0].expr) == true;
  return !sound_ || (!node.pruned && !is_settled) || !node.otherwise.empty();
}

bool FlowView::is_off(const GraphNode& node) const {
  return sound_ ? node.pruned : is_switched_off(node);
}

bool FlowView::only_taps(const GraphNode& node) const {
  constexpr std::size_t most_labelled = 3;
  if (!node.spec->has(Effect::observes) || folding.hider(node.name) != nullptr) return false;
  std::set<int> sources;
  for (const Wire& wire : node.wires)
    for_each_read(wire.expr, [&](const Expr& read) { sources.insert(read.index); });
  return sources.size() > most_labelled;
}

std::string FlowView::box_id(const std::string& node) const {
  return flow.name + "." + folding.shown_as(node);
}

}  // namespace flowrun::draw
