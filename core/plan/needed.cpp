#include "core/plan/needed.h"

#include <algorithm>
#include <set>

#include "core/check/options.h"
#include "core/plan/plan.h"
#include "core/plan/reads.h"
#include "core/read/table.h"
#include "core/report.h"

namespace flowrun {
namespace {

struct Needs {
  const Graph& graph;
  std::set<std::string> used = {};
  bool optimizers = false;

  void add(const GraphFlow& flow) {
    if (flow.until) add(*flow.until);
    for (const FlowOutput& output : flow.outputs) add(output.expr);
    for (const GraphNode& node : flow.nodes) {
      for (const Expr* expr : expressions_of(node)) add(*expr);
      if (node.pruned) continue;
      optimizers = optimizers || node.optimizer >= 0 || (node.every && node.every->optimizer >= 0);
      for (const OptionSpec& option : node.spec->options) {
        if (node.options.has(option.name)) add(option.kind, node.options.literal(option.name));
      }
    }
  }

  void add(const Expr& expr) {
    for_each_part(expr, [&](const Expr& part) {
      optimizers = optimizers || part.kind == Expr::Kind::updates;
    });
  }

  void add(OptionKind kind, const Literal& value) {
    using enum OptionKind;
    optimizers = optimizers || kind == optimizer;
    if (kind == model || kind == written_model || kind == method) {
      used.insert(model_of(value.as<std::string>()));
    } else if (kind == models) {
      for (const Literal& name : value.as<Literal::List>()) add(model, name);
    } else if (kind == model_map) {
      for (const Literal::Entry& alias : value.as<Literal::Table>()) add(model, alias.value);
    } else if (kind == flow) {
      if (const GraphFlow* other = graph.find_flow(value.as<std::string>())) add(*other);
    }
  }
};

bool uses_optimizer(const GraphFlow& flow, std::int64_t optimizer) {
  return std::ranges::count(flow.nodes, optimizer, &GraphNode::optimizer) > 0;
}

/// A flow that builds on another shares no optimizer with other flows. Nodes know optimizers by
/// their places, so those of others stay, with nothing to train.
void empty_optimizers_of_others(Graph& graph, const GraphFlow& flow) {
  for (std::int64_t index = 0; index < std::ssize(graph.optimizers); ++index) {
    const auto claims = [&](const GraphFlow& other) {
      return !other.builds_on.empty() && uses_optimizer(other, index);
    };
    if (uses_optimizer(flow, index) ||
        (flow.builds_on.empty() && std::ranges::none_of(graph.flows, claims)))
      continue;
    GraphOptimizer& optimizer = graph.optimizers[index];
    for (const OptionSpec& option : optimizer.spec->options) {
      erase_key(optimizer.options.values, option.name);
      if (!option.fallback.is<Literal::None>())
        slot(optimizer.options.values, option.name) = option.fallback;
    }
    slot(optimizer.options.values, "models") = Literal::List{};
  }
}

/// What the optimizers train stays, and so do copies with their originals.
void keep_for_training(const Graph& graph, const GraphFlow& flow, std::set<std::string>& used) {
  for (const GraphOptimizer& optimizer : graph.optimizers) {
    for (const std::string& name : models_of(optimizer)) used.insert(name);
  }
  for (const GraphModel& model : graph.models) {
    if (!model.copy_of.empty() && flow.builds_on.empty()) used.insert({model.name, model.copy_of});
  }
  for (const auto& model : graph.init.models) used.insert(model.first);
}

}  // namespace

std::set<std::string> models_used_by(const Graph& graph, const GraphFlow& flow) {
  Needs needs{graph};
  needs.add(flow);
  return needs.used;
}

std::set<std::string> frozen_models(const Graph& graph) {
  std::set<std::string> frozen;
  for (const GraphModel& model : graph.models) {
    if (!model.weights.empty() && model.copy_of.empty()) frozen.insert(model.name);
  }
  for (const GraphOptimizer& optimizer : graph.optimizers) {
    for (const std::string& name : models_of(optimizer)) frozen.erase(name);
  }
  for (const GraphFlow& flow : graph.flows) {
    for (const GraphNode& node : flow.nodes) {
      for (const std::string& name : models_changed_by(node, graph)) frozen.erase(name);
    }
  }
  return frozen;
}

Graph with_only_needed(const Graph& graph, const GraphFlow& flow) {
  Needs needs{graph};
  needs.add(flow);
  Graph result = graph;
  if (graph.init.models.empty()) {
    for (const std::string& model : flow.inherits) result.init.models.emplace_back(model, model);
  }
  if (needs.optimizers) {
    empty_optimizers_of_others(result, flow);
    keep_for_training(result, flow, needs.used);
  } else {
    result.optimizers.clear();
  }
  for (GraphModel& model : result.models) {
    // Without its original, a copy must know where that one's weights come from.
    while (!model.copy_of.empty() && !needs.used.contains(model.copy_of)) {
      const GraphModel& original = graph.models[index_of(graph.models, model.copy_of)];
      if (model.weights.empty()) model.weights = original.weights;
      if (original.copy_of.empty()) break;
      model.copy_of = original.copy_of;
    }
  }
  std::erase_if(result.models,
                [&](const GraphModel& model) { return !needs.used.contains(model.name); });
  return result;
}

}  // namespace flowrun
