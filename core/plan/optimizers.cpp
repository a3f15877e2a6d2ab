#include <fmt/format.h>

#include <algorithm>

#include "core/check/options.h"
#include "core/plan/plan.h"
#include "core/plan/reads.h"

namespace flowrun {
namespace {

/// The optimizer of the node that the wire reads, seen through nodes that only hand a wire on.
int optimizer_behind(const Expr& wire, const GraphFlow& flow) {
  const Expr* read = &wire;
  while (read->kind == Expr::Kind::wire) {
    const GraphNode& source = flow.nodes[read->index];
    if (source.optimizer >= 0) return source.spec->role == Role::update ? -1 : source.optimizer;
    if (source.spec->outputs_from != Outputs::of_inputs || read->port >= std::ssize(source.wires))
      break;
    read = &source.wires[read->port].expr;
  }
  return -1;
}

void link_update(GraphNode& node, const GraphFlow& flow, Report& report) {
  const auto wire = node.spec->inputs.empty()
                        ? node.wires.begin()
                        : std::ranges::find(node.wires, node.spec->inputs[0].name, &Wire::port);
  if (wire == node.wires.end()) return;
  node.optimizer = optimizer_behind(wire->expr, flow);
  if (node.optimizer >= 0) return;
  about(node, flow, report)
      .error(wire->where,
             fmt::format("{} must read a node that has an optimizer, not '{}'", node.spec->type,
                         wire->expr.str()),
             "write in = \"<the name of a backward node>\"");
}

}  // namespace

void link_optimizers(GraphFlow& flow, const Graph& graph, Report& report) {
  for (GraphNode& node : flow.nodes) {
    const auto named = options_of_kind(node, OptionKind::optimizer);
    if (!named.empty()) {
      node.optimizer = index_of(graph.optimizers, named[0]);
    } else if (node.spec->role == Role::update) {
      link_update(node, flow, report);
    }
    flow.trains = flow.trains || (node.spec->role == Role::update && !node.pruned);
  }
  if (report.tally.mistakes > 0) return;
  std::set<int> stepped;
  for (const GraphNode& node : flow.nodes) {
    if (node.spec->role == Role::update) stepped.insert(node.optimizer);
  }
  for (const GraphNode& node : flow.nodes) {
    if (node.pruned || node.optimizer < 0 || !differentiates(node) ||
        stepped.contains(node.optimizer))
      continue;
    about(node, flow, report)
        .error(node.where, "no update uses these gradients, so the weights would never change",
               fmt::format(R"(add a node with type = "update" and in = "{}")", node.name));
  }
}

std::vector<std::string> models_of(const GraphOptimizer& optimizer) {
  return optimizer.options.has("models") ? optimizer.options.texts("models")
                                         : std::vector<std::string>{};
}

std::vector<std::string> models_changed_by(const GraphNode& node, const Graph& graph) {
  if (node.spec->role == Role::update && node.optimizer >= 0)
    return models_of(graph.optimizers[node.optimizer]);
  return options_of_kind(node, OptionKind::written_model);
}

}  // namespace flowrun
