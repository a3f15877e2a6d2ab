#include <algorithm>
#include <set>

#include "core/check/options.h"
#include "core/plan/plan.h"
#include "core/plan/reads.h"

namespace flowrun {
namespace {

bool may_join(const GraphNode& node, const Graph& graph) {
  if (node.pruned || node.spec->outputs_from != Outputs::of_method || node.every ||
      !node.otherwise.empty())
    return false;
  return find_method(graph, options_of_kind(node, OptionKind::method).front())->joins_calls;
}

bool are_alike(const GraphNode& one, const GraphNode& other) {
  return one.spec == other.spec && one.keeps_tape == other.keeps_tape &&
         one.options.values.str() == other.options.values.str() &&
         std::ranges::equal(one.wires, other.wires, {}, &Wire::port, &Wire::port);
}

bool reads_any(const GraphNode& node, const std::set<int>& nodes) {
  bool found = std::ranges::any_of(node.needs, [&](int need) { return nodes.contains(need); });
  for (const Expr* expr : expressions_of(node))
    for_each_read(*expr, [&](const Expr& read) { found = found || nodes.contains(read.index); });
  return found;
}

/// Takes in later calls for as long as the nodes between them only compute values.
JointCall joint_call_from(int first, const GraphFlow& flow, const Graph& graph) {
  JointCall joint{.calls = {first}};
  std::set<int> waiting = {first};
  std::vector<int> readers;
  for (int index = first + 1; index < std::ssize(flow.nodes); ++index) {
    const GraphNode& node = flow.nodes[index];
    if (std::ranges::any_of(flow.loops, [&](const GraphLoop& loop) {
          return loop.counter == index || loop.holds(first);
        }))
      break;
    if (may_join(node, graph) && are_alike(node, flow.nodes[first]) && !reads_any(node, waiting)) {
      joint.calls.push_back(index);
      joint.postponed = readers;
      waiting.insert(index);
    } else if (!node.pruned && (!node.spec->effects.empty() || differentiates(node))) {
      break;
    } else if (reads_any(node, waiting)) {
      readers.push_back(index);
      waiting.insert(index);
    }
  }
  return joint;
}

}  // namespace

void plan_joint_calls(GraphFlow& flow, const Graph& graph) {
  for (int index = 0; index < std::ssize(flow.nodes); ++index) {
    if (!may_join(flow.nodes[index], graph)) continue;
    const JointCall joint = joint_call_from(index, flow, graph);
    if (joint.calls.size() > 1) flow.joint_calls.push_back(joint);
    index = joint.calls.back();
  }
}

}  // namespace flowrun
