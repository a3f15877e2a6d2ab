#include "core/plan/weights.h"

#include <algorithm>

#include "core/plan/needed.h"
#include "core/plan/plan.h"
#include "core/read/table.h"

namespace flowrun {
namespace {

const std::string& original_of(const GraphModel& model) {
  return model.copy_of.empty() ? model.name : model.copy_of;
}

/// Of the models that may take it, the one that a single stored model is meant for: the one that
/// the file is named after, or else the first that fits.
std::string only_taker(const Graph& graph, const LoneModel& lone) {
  std::string first;
  for (const GraphModel& model : graph.models) {
    if (!model.weights.empty() || (!lone.type.empty() && lone.type != model.spec->type)) continue;
    if (lone.name == model.name) return original_of(model);
    if (first.empty()) first = original_of(model);
  }
  return first;
}

}  // namespace

WeightOrigin origin_of_weights(const GraphModel& model, const Graph& graph,
                               const WeightChoice& choice) {
  using enum WeightOrigin::Kind;
  std::vector<std::string> names = {model.name};
  if (const auto other = choice.stand_ins.find(model.name); other != choice.stand_ins.end())
    names.insert(names.begin(), other->second);
  if (!choice.run.empty() && !choice.frozen.contains(model.name)) return {run, choice.run, names};

  const GraphInit& from = graph.init;
  const bool takes_stored = model.copy_of.empty() || !choice.trains;
  for (const std::string& name : {model.name, takes_stored ? original_of(model) : model.name}) {
    for (const auto& [ours, theirs] : from.models) {
      if (!from.from.empty() && ours == name) return {init, from.from, {theirs}};
    }
  }

  names.push_back(original_of(model));
  if (!model.weights.empty()) {
    if (!model.stored_as.empty()) names.insert(names.begin(), model.stored_as);
    return {own, model.weights, names};
  }
  if (!from.from.empty() && from.models.empty() && takes_stored &&
      (!choice.lone_init || only_taker(graph, *choice.lone_init) == original_of(model)))
    return {init, from.from, names};
  return {index_of(graph.models, model.copy_of) >= 0 ? copy : fresh};
}

std::set<std::string> models_needed_trained(const Graph& graph, const GraphFlow& flow) {
  if (graph.init.untrained || (flow.trains && flow.builds_on.empty())) return {};

  std::set<std::string> trainable;
  for (const GraphOptimizer& optimizer : graph.optimizers) {
    for (const std::string& name : models_of(optimizer)) trainable.insert(name);
  }
  for (const GraphFlow& other : graph.flows) trainable.merge(models_changed_in(graph, other));
  for (const GraphModel& model : graph.models) {
    if (model.trained_by || trainable.contains(model.copy_of)) trainable.insert(model.name);
  }

  const std::set<std::string> changed = models_changed_in(graph, flow);
  std::set<std::string> needed = models_used_by(graph, flow);
  std::erase_if(needed, [&](const std::string& name) {
    const bool starts_here = flow.trains && !flow.inherits.empty() && !holds(flow.inherits, name);
    return starts_here || changed.contains(name) || !trainable.contains(name);
  });
  return needed;
}

}  // namespace flowrun
