#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "core/check/options.h"
#include "core/expr/fold.h"
#include "core/expr/functions.h"
#include "core/plan/plan.h"
#include "core/plan/reads.h"

namespace flowrun {
namespace {

using NodeSet = std::set<int>;
using NodeMask = std::vector<bool>;

/// Adds the nodes that a gradient at the expression flows into.
void add_gradient_sources(const Expr& expr, NodeSet& sources) {
  if (expr.kind == Expr::Kind::wire) sources.insert(expr.index);
  if (expr.kind == Expr::Kind::call && find_function(expr.name)->stops_gradient) return;
  const bool has_condition = expr.kind == Expr::Kind::call && expr.name == "where";
  for (std::size_t i = has_condition ? 1 : 0; i < expr.args.size(); ++i)
    add_gradient_sources(expr.args[i], sources);
}

NodeSet sources_at(const GraphNode& node, Gradient gradient) {
  NodeSet sources;
  for (const Wire& wire : node.wires) {
    if (wire.gradient == gradient) add_gradient_sources(wire.expr, sources);
  }
  return sources;
}

bool never_records(const GraphNode& node) {
  const auto is_off = [](const Wire& wire) {
    return wire.gradient == Gradient::enables && constant_truth(wire.expr) == false;
  };
  return node.pruned || std::ranges::any_of(node.wires, is_off);
}

/// The nodes that a gradient at the node's outputs flows into.
NodeSet passed_into(const GraphNode& node) {
  NodeSet sources;
  for (const std::optional<Expr>& otherwise : node.otherwise) {
    if (otherwise) add_gradient_sources(*otherwise, sources);
  }
  if (never_records(node) || node.spec->role == Role::watch) return sources;
  sources.merge(sources_at(node, Gradient::passes));
  sources.merge(sources_at(node, Gradient::target));
  // A plain gradient is a function of its root, and may be differentiated again.
  if (node.spec->role != Role::balancer && node.optimizer < 0)
    sources.merge(sources_at(node, Gradient::root));
  return sources;
}

class TapePlanner {
 public:
  TapePlanner(GraphFlow& flow, const Graph& graph, Report& report)
      : flow_(flow), graph_(graph), report_(report) {
    for (const GraphNode& node : flow.nodes) {
      if (!node.pruned) {
        for (const std::string& model : models_changed_by(node, graph))
          changes_[model].insert(static_cast<int>(into_.size()));
      }
      const NodeSet sources = passed_into(node);
      into_.emplace_back(sources.begin(), sources.end());
      const auto methods = options_of_kind(node, OptionKind::method);
      const bool calls =
          node.spec->outputs_from == Outputs::of_method && !methods.empty() && !never_records(node);
      called_.push_back(calls ? model_of(methods[0]) : "");
    }
    for (const GraphLoop& loop : flow.loops) {
      for (const auto& [from, to] : loop.carried) {
        if (loop.rounds > 1) into_[to].push_back(from);
      }
    }
  }

  void plan() {
    std::map<int, NodeSet> by_optimizer;
    for (int i = 0; i < std::ssize(flow_.nodes); ++i) {
      GraphNode& node = flow_.nodes[i];
      if (node.pruned) continue;
      NodeSet& for_optimizer = by_optimizer[node.optimizer];
      if (differentiates(node)) {
        about(node, flow_, report_);
        if (refuses_metric(node)) continue;
        node.tape_nodes = node.optimizer >= 0 ? tape_to_weights(node) : tape_to_target(node);
        for (const int index : node.tape_nodes) flow_.nodes[index].keeps_tape = true;
        check_weights_unchanged(i);
        for_optimizer.insert(node.tape_nodes.begin(), node.tape_nodes.end());
      } else if (node.spec->role == Role::update) {
        node.tape_nodes.assign(for_optimizer.begin(), for_optimizer.end());
      }
    }
    mark_retaining();
  }

 private:
  /// The nodes that a gradient reaches from `from`, without going on past any of `ends`.
  [[nodiscard]] NodeMask reached(const NodeSet& from, const NodeMask& ends) const {
    NodeMask mask(into_.size());
    for (const int index : from) mask[index] = true;
    // One pass does it, unless a loop leads back down.
    for (NodeMask before; before != mask;) {
      before = mask;
      for (std::size_t i = mask.size(); i-- > 0;) {
        if (!mask[i] || ends[i]) continue;
        for (const int source : into_[i]) mask[source] = true;
      }
    }
    return mask;
  }

  /// The nodes of `reach` that are one of `starts`, or lead to one.
  [[nodiscard]] std::vector<int> leading_to(NodeMask starts, const NodeMask& reach) const {
    const auto leads = [&](int index) -> bool { return starts[index] && reach[index]; };
    for (NodeMask before; before != starts;) {
      before = starts;
      for (int i = 0; i < std::ssize(into_); ++i)
        starts[i] = reach[i] && (starts[i] || std::ranges::any_of(into_[i], leads));
    }
    std::vector<int> path;
    for (int i = 0; i < std::ssize(into_); ++i) {
      if (starts[i]) path.push_back(i);
    }
    return path;
  }

  template <class Predicate>
  [[nodiscard]] NodeMask mask_of(const Predicate& predicate) const {
    NodeMask mask(into_.size());
    for (int i = 0; i < std::ssize(into_); ++i) mask[i] = predicate(i);
    return mask;
  }

  /// A metric of a model's output in a loss would teach that model nothing.
  bool refuses_metric(const GraphNode& node) {
    const NodeMask nowhere(into_.size());
    const NodeMask reach = reached(sources_at(node, Gradient::root), nowhere);
    const NodeMask trained = mask_of([&](int i) {
      return node.optimizer < 0 ? !called_[i].empty()
                                : holds(models_of(graph_.optimizers[node.optimizer]), called_[i]);
    });
    for (std::size_t i = 0; i < reach.size(); ++i) {
      const GraphNode& metric = flow_.nodes[i];
      if (!reach[i] || metric.pruned || metric.spec->loss_instead.empty() ||
          leading_to(trained, reached(sources_at(metric, Gradient::stops), nowhere)).empty())
        continue;
      report_.error(std::ranges::find(node.wires, Gradient::root, &Wire::gradient)->where,
                    fmt::format("this loss reads '{}', but {} is a metric and has no gradient",
                                metric.name, metric.spec->type),
                    fmt::format("give that node type = \"{}\", which has one; to weigh a loss by "
                                "it, write detach({})",
                                metric.spec->loss_instead, metric.name));
      return true;
    }
    return false;
  }

  std::vector<int> tape_to_weights(const GraphNode& node) {
    const GraphOptimizer& optimizer = graph_.optimizers[node.optimizer];
    const std::vector<std::string> models = models_of(optimizer);
    const NodeMask reach = reached(sources_at(node, Gradient::root), NodeMask(into_.size()));
    std::vector<int> tape =
        leading_to(mask_of([&](int i) { return holds(models, called_[i]); }), reach);
    if (tape.empty() && !models.empty()) {
      report_.error(
          std::ranges::find(node.wires, Gradient::root, &Wire::gradient)->where,
          fmt::format("no gradient flows from this loss to the models of the optimizer '{}' ({})",
                      optimizer.name, listed(models)),
          "check the optimizer's name, and that the loss reads one of those models without "
          "detach()");
    }
    return tape;
  }

  std::vector<int> tape_to_target(const GraphNode& node) {
    const auto wire = std::ranges::find(node.wires, Gradient::target, &Wire::gradient);
    if (wire == node.wires.end()) return {};
    const NodeSet targets = sources_at(node, Gradient::target);
    const NodeMask origins = mask_of(
        [&](int i) { return !called_[i].empty() || flow_.nodes[i].spec->role == Role::watch; });
    const std::vector<int> before = leading_to(origins, reached(targets, origins));
    for (const int index : before) flow_.nodes[index].keeps_tape = true;
    const NodeMask ends = mask_of([&](int i) { return targets.contains(i); });
    std::vector<int> tape = leading_to(ends, reached(sources_at(node, Gradient::root), ends));
    if (before.empty()) {
      report_.error(
          wire->where,
          fmt::format("'{}' has no tape, so nothing can be differentiated by it", wire->expr.str()),
          "pass it through a node with type = \"watch\" first, and read that node everywhere "
          "below");
    } else if (tape.empty()) {
      report_.error(
          wire->where,
          fmt::format("what this node differentiates does not depend on '{}'", wire->expr.str()),
          "name the value that it was computed from");
    }
    std::erase_if(tape, [&](int index) { return targets.contains(index); });
    return tape;
  }

  /// The nodes that lie between these two may run after a forward pass on a node's tape and before
  /// that node. Loops widen the span, since the pass may be of an earlier round.
  [[nodiscard]] std::pair<int, int> span_between(int forward, int index) const {
    const std::vector<int>& tape = flow_.nodes[index].tape_nodes;
    const auto is_on_tape = [&](const GraphLoop::Carried& carried) {
      return std::ranges::binary_search(tape, carried.to);
    };
    std::pair span(forward, index);
    for (const GraphLoop& loop : flow_.loops) {
      const bool spans_rounds =
          loop.holds(forward) ? std::ranges::any_of(loop.carried, is_on_tape) : loop.holds(index);
      if (loop.rounds > 1 && spans_rounds)
        span = {std::min(span.first, loop.counter), std::max(span.second, loop.end)};
    }
    return span;
  }

  /// A later round of a loop goes through the same tape again.
  [[nodiscard]] bool is_repeated_over_tape(int index) const {
    const std::vector<int>& tape = flow_.nodes[index].tape_nodes;
    return !tape.empty() && std::ranges::any_of(flow_.loops, [&](const GraphLoop& loop) {
      return loop.rounds > 1 && loop.holds(index) && tape.front() < loop.first;
    });
  }

  void check_weights_unchanged(int index) {
    const GraphNode& node = flow_.nodes[index];
    for (const int forward : node.tape_nodes) {
      const auto changes = changes_.find(called_[forward]);
      if (changes == changes_.end()) continue;
      const auto [after, before] = span_between(forward, index);
      const auto change = changes->second.upper_bound(after);
      if (change == changes->second.end() || *change >= before) continue;
      const std::string& changer = flow_.nodes[*change].name;
      report_.error(
          node.where,
          fmt::format("the gradient passes through '{}', but '{}' has changed the model '{}' since",
                      flow_.nodes[forward].name, changer, called_[forward]),
          fmt::format("move '{}' below this node, or run the model again after it", changer));
      return;
    }
  }

  void mark_retaining() {
    NodeMask used_later(into_.size());
    for (std::size_t i = into_.size(); i-- > 0;) {
      GraphNode& node = flow_.nodes[i];
      if (!differentiates(node)) continue;
      const bool differentiated_again = used_later[i] && node.spec->role != Role::balancer;
      node.retains_tape = differentiated_again || is_repeated_over_tape(static_cast<int>(i)) ||
                          std::ranges::any_of(node.tape_nodes,
                                              [&](int index) -> bool { return used_later[index]; });
      for (const int index : node.tape_nodes) used_later[index] = true;
    }
  }

  GraphFlow& flow_;
  const Graph& graph_;
  Report& report_;
  std::vector<std::vector<int>> into_;  ///< By node: `passed_into`.
  std::vector<std::string> called_;     ///< By node: the model that it records a pass of, if any.
  std::map<std::string, NodeSet> changes_;  ///< By model: the nodes that change its weights.
};

}  // namespace

void plan_tapes(GraphFlow& flow, const Graph& graph, Report& report) {
  TapePlanner(flow, graph, report).plan();
}

}  // namespace flowrun
