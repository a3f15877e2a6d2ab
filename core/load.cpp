#include "core/load.h"

#include <fmt/format.h>

#include <algorithm>

#include "core/check/declarations.h"
#include "core/check/flows.h"
#include "core/check/model_facts.h"
#include "core/check/plugins.h"
#include "core/check/stored_shapes.h"
#include "core/plan/needed.h"
#include "core/plan/plan.h"
#include "core/plan/settings.h"
#include "core/read/arguments.h"
#include "core/read/command.h"
#include "core/read/document.h"
#include "core/read/lookup.h"
#include "core/read/table.h"
#include "core/read/toml.h"
#include "core/text.h"

namespace flowrun {
namespace {

void report_unset(const std::vector<UnsetParam>& params, Report& report) {
  for (const UnsetParam& param : params) {
    // A misspelt argument was meant to set it.
    if (report.excused.contains(param.name)) continue;
    report.error(param.where, fmt::format("the param {} has no value", in_quotes(param.name)),
                 fmt::format("add {}=... to the command{}", param.name,
                             param.help.empty() ? "" : " (" + param.help + ")"));
  }
}

void report_missing(const FlowChecker::Checked& to_run, const LoadContext& load) {
  report_unset(to_run.unset, load.report);
  if (!to_run.draft.flow.trains || !load.missing_init) return;
  load.report.error(*load.missing_init, "this run must start from trained weights",
                    "add init=... to the command: a run folder, a checkpoint or hf:NAME");
}

/// An open model may well load its own weights. `expects_weights` are the models that the command
/// would use although their `weights` are empty, as an unset variable leaves them.
void report_idle_models(const Graph& graph, std::set<std::string> changed,
                        const std::set<std::string>& expects_weights, Report& report) {
  for (const auto& model : graph.init.models) {
    if (!graph.init.from.empty()) changed.insert(model.first);
  }
  if (!graph.init.from.empty() && graph.init.models.empty()) return;
  for (const GraphModel& model : graph.models) {
    if (changed.contains(model.name) || !model.weights.empty() || !model.copy_of.empty() ||
        model.trained_by || (model.spec != nullptr && model.spec->open))
      continue;
    if (expects_weights.contains(model.name)) {
      report.error(
          model.where,
          fmt::format("the model '{}' is not trained here, and its weights are empty", model.name),
          "name its weights, or add init.untrained=true to use random ones");
    } else {
      report.warning(
          model.where,
          fmt::format("nothing trains or loads the model '{}', so its weights stay random",
                      model.name),
          "list it in an optimizer that is updated, or give it weights = \"...\"");
    }
  }
}

std::set<std::string> used_with_weights_key(const LoadContext& load, const GraphFlow& flow) {
  std::set<std::string> models = models_used_by(load.graph, flow);
  std::erase_if(models, [&](const std::string& name) {
    const Literal* model = load.document.find("model")->find(name);
    return model == nullptr || model->find("weights") == nullptr;
  });
  return models;
}

/// A model whose `weights` a param may give is spare as long as no flow uses it.
void add_spare_models(const LoadContext& load, bool sound, std::set<std::string>& changed) {
  std::set<std::string> used;
  for (const GraphFlow& flow : load.graph.flows) {
    if (sound) used.merge(models_used_by(load.graph, flow));
  }
  for (const Literal::Entry& model : entries_of(load.document.find("model"))) {
    if (model.value.find("weights") != nullptr && !used.contains(model.key))
      changed.insert(model.key);
  }
}

/// A mistake may hide the node that trains a model, so then any model that might be trained counts.
void add_models_in_doubt(const Graph& graph, std::set<std::string>& changed) {
  for (const GraphOptimizer& optimizer : graph.optimizers) {
    const bool known = optimizer.spec != nullptr && optimizer.options.has("models");
    for (const std::string& name : known ? models_of(optimizer) : names_of(graph.models))
      changed.insert(name);
  }
  for (const GraphModel& model : graph.models) {
    if (model.spec == nullptr || graph.optimizers.empty()) changed.insert(model.name);
  }
}

std::string flow_to_run(const LoadRequest& request, const Literal& document) {
  if (!request.flow.empty()) return request.flow;
  const std::vector<std::string> names = keys_of(document.find("flow"));
  return names.size() == 1 ? names.front() : "train";
}

/// Fills in the graph's flows. Returns the models that any flow changes, even one that is left out.
std::set<std::string> read_flows(const LoadRequest& request, LoadContext& load,
                                 FlowChecker& flows) {
  const std::vector<std::string> names = keys_of(load.document.find("flow"));
  if (names.empty() && load.report.excused.empty()) {
    load.report.error(load.document.where, "the graph has no flow",
                      "declare [flow.train], and its nodes as [train.<name>]");
  } else if (!names.empty() && !request.flow.empty() && !holds(names, request.flow)) {
    load.report.unknown(load.document.where, "flow", request.flow, names);
  }
  const std::string to_run = flow_to_run(request, load.document);
  std::set<std::string> changed;
  for (const std::string& name : names) {
    const FlowChecker::Checked& checked = *flows.check(name);
    for (const GraphNode& node : checked.draft.flow.nodes) {
      for (std::string& model : models_changed_by(node, load.graph))
        changed.insert(std::move(model));
    }
    if (name == to_run && !request.only_to_inspect) report_missing(checked, load);
    if (checked.unset.empty() || request.only_to_inspect)
      load.graph.flows.push_back(checked.draft.flow);
  }
  return changed;
}

bool has_errors(const Diagnostics& diagnostics) {
  return std::ranges::count(diagnostics, Diagnostic::Severity::error, &Diagnostic::severity) > 0;
}

/// Only the params, models and optimizers, read without a word.
std::optional<Graph> peek_at_declarations(const Catalog& catalog, const Literal& document,
                                          const std::string& flow) {
  Graph declared;
  try {
    Report unheard = Report::muted();
    Literal resolved = document;
    Params params(unheard);
    LoadContext load{catalog, unheard, document, params, declared, resolved};
    read_params(load);
    read_declarations(load);
    const Literal* flows = document.find("flow");
    const Literal* table = flows != nullptr ? flows->find(flow) : nullptr;
    if (table == nullptr || !declared.init.models.empty()) return declared;
    for (const std::string& model : read_inherits(*table, {load, params, {"flow", flow}, {}}))
      declared.init.models.emplace_back(model, model);
  } catch (const LoadStopped&) {
    return std::nullopt;
  }
  return declared;
}

/// The declarations tell where the weights are, and the weights may change the declarations. So
/// they are read before they are read for good.
void fit_to_weights(WeightFit& fit, const Catalog& catalog, const Literal& document,
                    const std::string& flow, Graph& graph) {
  std::optional<Graph> declared = peek_at_declarations(catalog, document, flow);
  if (declared && fit.adopt_params(*declared))
    declared = peek_at_declarations(catalog, document, flow);
  if (!declared) return;
  const std::vector<std::string> changed = fit.adopt_options(*declared);
  if (!changed.empty())
    graph.notices.push_back(fmt::format("The weights set the shape of: {}", listed(changed)));
}

void follow_facts(const LoadRequest& request, const Catalog& catalog, Literal& document,
                  const std::string& flow, Graph& graph) {
  const auto has_fact = [](const Literal::Entry& param) {
    return param.value.find("fact") != nullptr;
  };
  if (std::ranges::none_of(entries_of(document.find("params")), has_fact)) return;
  const std::optional<Graph> declared = peek_at_declarations(catalog, document, flow);
  if (!declared) return;
  const std::vector<std::string> changed =
      adopt_facts(*declared, !request.only_to_inspect, document);
  if (!changed.empty()) graph.notices.push_back("The model sets: " + listed(changed));
}

void load_into(Graph& graph, const LoadRequest& request, const Catalog& catalog, Report& report) {
  const std::filesystem::path file = find_graph(request.file, {}, request.recipes);
  Literal document = read_document(file, request.recipes, report);
  graph.file = absolute(file);
  apply_arguments(request, document, graph, report);
  check_sections(document, report);
  const std::string to_run = flow_to_run(request, document);
  WeightFit fit(request, document, report);
  if (request.stored_options) fit_to_weights(fit, catalog, document, to_run, graph);
  follow_facts(request, catalog, document, to_run, graph);
  Literal resolved = document;
  Params params(report);
  LoadContext load{catalog, report, document, params, graph, resolved};
  FlowChecker flows(load);
  load.flow = [&](const Literal& name) -> const GraphFlow* {
    const FlowChecker::Checked* checked = flows.check(name);
    if (checked == nullptr) return nullptr;
    if (checked->outputs_known) return &checked->draft.flow;
    // The evaluating node is left out, so a missing value behind that must count for its flow.
    report.tally.unset.insert(report.tally.unset.end(), checked->unset.begin(),
                              checked->unset.end());
    return nullptr;
  };
  read_params(load);
  load_plugins(request, load);
  read_declarations(load);
  const std::vector<UnsetParam> unset = report.tally.unset;
  if (!request.only_to_inspect) report_unset(unset, report);
  std::set<std::string> changed = read_flows(request, load, flows);
  const bool sound = !has_errors(report.sorted()) && unset.empty() && !graph.lacks_plugins;
  if (!sound) add_models_in_doubt(graph, changed);
  add_spare_models(load, sound, changed);
  const GraphFlow* flow = sound ? graph.find_flow(to_run) : nullptr;
  const bool starts = flow != nullptr && !request.only_to_inspect && request.run.empty();
  if (!graph.init.untrained) {
    report_idle_models(graph, std::move(changed),
                       starts ? used_with_weights_key(load, *flow) : std::set<std::string>{},
                       report);
  }
  if (!sound) return;
  if (flow != nullptr) fit.check(graph, *flow);
  graph.settings = list_settings(graph, to_run);
  graph.length_params = length_params(document, to_run);
  graph.arguments = pinned_arguments(request.overrides, graph.params);
  graph.resolved_toml = write_toml(resolved);
}

}  // namespace

bool LoadResult::ok() const { return !has_errors(diagnostics); }

LoadResult load_graph(const LoadRequest& request, const Catalog& catalog) {
  LoadResult result;
  result.graph.name = request.file.stem();
  Report report;
  try {
    load_into(result.graph, request, catalog, report);
  } catch (const LoadStopped&) {
    result.graph.flows.clear();
  }
  result.diagnostics = report.sorted();
  return result;
}

}  // namespace flowrun
