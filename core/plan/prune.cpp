#include <algorithm>

#include "core/check/conditions.h"
#include "core/check/options.h"
#include "core/plan/plan.h"
#include "core/plan/reads.h"

namespace flowrun {
namespace {

/// Tells which expressions are absent on every step, as the nodes above are found never to run.
class Absences {
 public:
  [[nodiscard]] bool always_absent(const Expr& expr) const {
    if (expr.kind == Expr::Kind::wire) return ports_.contains({expr.index, expr.port});
    const auto absent = [&](const Expr& arg) { return always_absent(arg); };
    if (expr.args.empty()) return false;
    // These may never look at their later arguments.
    if (expr.name == "and" || expr.name == "or") return absent(expr.args[0]);
    if (expr.name == "where")
      return absent(expr.args[0]) || (absent(expr.args[1]) && absent(expr.args[2]));
    return std::ranges::any_of(expr.args, absent);
  }

  void add_skipped(const GraphNode& node, int index) {
    for (int port = 0; port < std::ssize(node.outputs); ++port) {
      const std::optional<Expr>* otherwise =
          port < std::ssize(node.otherwise) ? &node.otherwise[port] : nullptr;
      if (otherwise == nullptr || !*otherwise || always_absent(**otherwise))
        ports_.insert({index, port});
    }
  }

 private:
  std::set<std::pair<int, int>> ports_;
};

void prune_never_running(GraphFlow& flow) {
  Absences absences;
  const auto lacks = [&](const Wire& wire) {
    return !wire.optional && absences.always_absent(wire.expr);
  };
  const auto is_pruned = [&](int index) { return flow.nodes[index].pruned; };
  for (int i = 0; i < std::ssize(flow.nodes); ++i) {
    GraphNode& node = flow.nodes[i];
    node.pruned = is_switched_off(node) || (node.when && absences.always_absent(*node.when)) ||
                  std::ranges::any_of(node.wires, lacks) ||
                  std::ranges::any_of(node.needs, is_pruned);
    if (node.pruned) absences.add_skipped(node, i);
  }
}

bool has_effect(const GraphNode& node) {
  const NodeSpec& spec = *node.spec;
  return spec.has(Effect::mutates) || spec.has(Effect::writes) || spec.has(Effect::observes) ||
         spec.role == Role::update || spec.role == Role::set || spec.role == Role::source ||
         spec.role == Role::batch || spec.outputs_from == Outputs::of_flow ||
         !options_of_kind(node, OptionKind::optimizer).empty() ||
         !options_of_kind(node, OptionKind::written_model).empty();
}

void mark_read(const Expr& expr, std::vector<bool>& used) {
  for_each_read(expr, [&](const Expr& read) { used[read.index] = true; });
}

/// Marks what the node reads. A pruned node reads only its `otherwise`.
void mark_sources(const GraphNode& node, std::vector<bool>& used) {
  for (const std::optional<Expr>& otherwise : node.otherwise) {
    if (otherwise) mark_read(*otherwise, used);
  }
  if (node.pruned) return;
  for (const Expr* expr : expressions_of(node)) mark_read(*expr, used);
  for (const int need : node.needs) used[need] = true;
}

/// The nodes that the flow's outputs, the next round of a loop or a node with an effect depend on.
std::vector<bool> find_used(const GraphFlow& flow) {
  std::vector<bool> used(flow.nodes.size());
  for (const FlowOutput& output : flow.outputs) mark_read(output.expr, used);
  for (const GraphLoop& loop : flow.loops) used[loop.counter] = true;
  for (std::vector<bool> before; before != used;) {
    before = used;
    for (std::size_t i = used.size(); i-- > 0;) {
      const GraphNode& node = flow.nodes[i];
      if (used[i] || (!node.pruned && has_effect(node))) mark_sources(node, used);
    }
    for (const GraphLoop& loop : flow.loops) {
      for (const auto& [from, to] : loop.carried) used[from] = used[from] || used[to];
    }
  }
  return used;
}

}  // namespace

void prune(GraphFlow& flow, const std::set<int>& mentioned, Report& report) {
  prune_never_running(flow);
  if (flow.batch >= 0 && flow.nodes[flow.batch].pruned) {
    const GraphNode& batch = flow.nodes[flow.batch];
    about(batch, flow, report)
        .error(batch.where, "a field of the batch reads a node that never runs",
               "give that node an otherwise, or remove the field");
  }
  const std::vector<bool> used = find_used(flow);
  for (auto i = static_cast<int>(flow.nodes.size()) - 1; i >= 0; --i) {
    GraphNode& node = flow.nodes[i];
    if (!node.pruned && !used[i] && !has_effect(node)) {
      node.pruned = true;
      if (!mentioned.contains(i) && node.name.find('/') == std::string::npos) {
        about(node, flow, report)
            .warning(node.where, "nothing reads this node, so it does not run",
                     "wire it into another node, or remove it");
      }
    }
    if (node.pruned && !used[i]) node.otherwise.clear();
  }
}

}  // namespace flowrun
