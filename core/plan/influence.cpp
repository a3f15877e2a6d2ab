#include "core/plan/influence.h"

#include <algorithm>
#include <tuple>

#include "core/check/options.h"
#include "core/plan/needed.h"
#include "core/plan/plan.h"
#include "core/plan/reads.h"

namespace flowrun {
namespace {

constexpr int all_ports = -1;

/// Follows wires upwards, also into the flows that nodes evaluate.
class InfluenceTracer {
 public:
  explicit InfluenceTracer(const Graph& graph) : graph_(&graph) {}

  void start_at(const GraphFlow& flow, int node) { waiting_.emplace_back(&flow, node, all_ports); }

  Influence trace() {
    std::set<Port> seen;
    while (!waiting_.empty()) {
      const Port next = waiting_.back();
      waiting_.pop_back();
      if (const auto [flow, node, port] = next; seen.insert(next).second) visit(*flow, node, port);
    }
    return std::move(found_);
  }

 private:
  using Port = std::tuple<const GraphFlow*, int, int>;

  void follow(const GraphFlow& flow, const Expr& expr) {
    for_each_read(expr,
                  [&](const Expr& read) { waiting_.emplace_back(&flow, read.index, read.port); });
  }

  void visit(const GraphFlow& flow, int index, int port) {
    const GraphNode& node = flow.nodes[index];
    const std::string name = flow.name + "." + node.name;
    found_.nodes.insert(name);
    found_.flows.insert(flow.name);
    for (const std::optional<Expr>& otherwise : node.otherwise) {
      if (otherwise) follow(flow, *otherwise);
    }
    // An evaluation that is switched off for a while is still the one that chose `best`.
    if (node.pruned && !node.spec->has(Effect::observes)) return;

    const bool hands_on = node.spec->outputs_from == Outputs::of_inputs && port != all_ports;
    for (int wire = 0; wire < std::ssize(node.wires); ++wire) {
      if (hands_on && wire != port) continue;
      found_.wires.insert(name + ".in." + node.wires[wire].port);
      follow(flow, node.wires[wire].expr);
    }
    if (node.when) follow(flow, *node.when);
    for (const int need : node.needs) start_at(flow, need);
    if (index == flow.batch) start_at(flow, 0);
    for (const GraphLoop& loop : flow.loops) {
      for (const auto& [from, to] : loop.carried) {
        if (to == index) start_at(flow, from);
      }
    }
    found_.models.merge(models_named_by(node));
    follow_evaluated(node, port);
  }

  void follow_evaluated(const GraphNode& node, int port) {
    for (const GraphFlow* other : flows_run_by(*graph_, node)) {
      for (int output = 0; output < std::ssize(other->outputs); ++output) {
        if (port == all_ports || port == output) follow(*other, other->outputs[output].expr);
      }
    }
  }

  const Graph* graph_;
  std::vector<Port> waiting_;
  Influence found_;
};

/// Starts at the nodes of an evaluation that change the run. Returns whether there are any.
bool start_at_side_effects(const Graph& graph, const GraphNode& evaluation,
                           InfluenceTracer& tracer) {
  bool any = false;
  for (const GraphFlow* flow : flows_run_by(graph, evaluation)) {
    for (int index = 0; index < std::ssize(flow->nodes); ++index) {
      const GraphNode& node = flow->nodes[index];
      if (node.pruned || !(start_at_side_effects(graph, node, tracer) ||
                           node.spec->role == Role::set || !models_changed_by(node, graph).empty()))
        continue;
      tracer.start_at(*flow, index);
      any = true;
    }
  }
  return any;
}

bool changes_the_run(const NodeSpec& spec) {
  return !spec.has(Effect::observes) &&
         (spec.has(Effect::mutates) || spec.has(Effect::keeps_state) || spec.role == Role::set ||
          spec.role == Role::update || spec.role == Role::source || spec.role == Role::batch);
}

}  // namespace

Influence what_steers(const Graph& graph, const GraphFlow& flow) {
  if (!flow.trains) return {};
  InfluenceTracer tracer(graph);
  for (int index = 0; index < std::ssize(flow.nodes); ++index) {
    const GraphNode& node = flow.nodes[index];
    // Any node of the data lane may turn an item down, and so change the batch.
    if (!node.pruned &&
        (start_at_side_effects(graph, node, tracer) || changes_the_run(*node.spec) ||
         (index < flow.batch && !node.spec->has(Effect::observes))))
      tracer.start_at(flow, index);
  }
  Influence found = tracer.trace();
  for (const GraphOptimizer& optimizer : with_only_needed(graph, flow).optimizers) {
    for (const std::string& model : models_of(optimizer)) found.models.insert(model);
  }
  for (std::size_t index = graph.models.size(); index-- > 0;) {
    const GraphModel& model = graph.models[index];
    if (!model.copy_of.empty() && found.models.contains(model.name))
      found.models.insert(model.copy_of);
  }
  return found;
}

Influence what_scores(const Graph& graph, const GraphFlow& flow) {
  InfluenceTracer tracer(graph);
  for (int index = 0; index < std::ssize(flow.nodes); ++index) {
    if (flow.nodes[index].spec->role == Role::checkpoint) tracer.start_at(flow, index);
  }
  return tracer.trace();
}

}  // namespace flowrun
