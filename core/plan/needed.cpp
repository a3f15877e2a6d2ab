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
      optimizers = optimizers || !options_of_kind(node, OptionKind::optimizer).empty();
      used.merge(models_named_by(node));
      for (const GraphFlow* other : flows_run_by(graph, node)) add(*other);
    }
  }

  void add(const Expr& expr) {
    for_each_part(expr, [&](const Expr& part) {
      optimizers = optimizers || part.kind == Expr::Kind::updates;
    });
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
      if (!option.default_value.is<Literal::None>())
        slot(optimizer.options.values, option.name) = option.default_value;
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

std::set<std::string> models_named_by(const GraphNode& node) {
  using enum OptionKind;
  std::set<std::string> names;
  for (const OptionSpec& option : node.spec->options) {
    const Literal* value = node.options.values.find(option.name);
    if (value == nullptr) continue;
    if (option.kind == model_map) {
      for (const Literal::Entry& alias : entries_of(value))
        names.insert(alias.value.as<std::string>());
    } else if (option.kind == model || option.kind == written_model || option.kind == method ||
               option.kind == models) {
      for (const Literal& name : one_or_many(*value))
        names.insert(model_of(name.as<std::string>()));
    }
  }
  return names;
}

std::vector<const GraphFlow*> flows_run_by(const Graph& graph, const GraphNode& node) {
  std::vector<const GraphFlow*> flows;
  for (const std::string& name : options_of_kind(node, OptionKind::flow)) {
    if (const GraphFlow* flow = graph.find_flow(name)) flows.push_back(flow);
  }
  return flows;
}

const GraphNode* evaluation_of(const Graph& graph, const GraphFlow& flow) {
  for (const GraphFlow& training : graph.flows) {
    for (const GraphNode& node : training.nodes) {
      if (training.trains && holds(options_of_kind(node, OptionKind::flow), flow.name))
        return &node;
    }
  }
  return nullptr;
}

std::set<std::string> models_changed_in(const Graph& graph, const GraphFlow& flow) {
  std::set<std::string> changed;
  for (const GraphNode& node : flow.nodes) {
    if (node.pruned) continue;
    for (std::string& name : models_changed_by(node, graph)) changed.insert(std::move(name));
    for (const GraphFlow* other : flows_run_by(graph, node))
      changed.merge(models_changed_in(graph, *other));
  }
  return changed;
}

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
