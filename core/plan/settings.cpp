#include "core/plan/settings.h"

#include "core/plan/needed.h"
#include "core/read/table.h"
#include "core/report.h"

namespace flowrun {
namespace {

/// Adds settings under one prefix.
struct SettingWriter {
  std::vector<Setting>& settings;
  std::string prefix;
  bool all_harmless = false;

  void add(const std::string& key, const Literal& value, bool harmless = false) const {
    settings.push_back({prefix + key, value.str(), all_harmless || harmless});
  }

  void add_expr(const std::string& key, const Expr& expr, bool harmless = false) const {
    const bool plain =
        expr.kind == Expr::Kind::constant && (expr.value.is_number() || expr.value.is<bool>());
    add(key, plain ? expr.value : Literal(expr.str()), harmless);
  }

  /// A table is listed key by key, so that a change names the key and their order does not count.
  void add_value(const std::string& key, const Literal& value, bool harmless) const {
    if (!value.is<Literal::Table>() || value.as<Literal::Table>().empty()) {
      add(key, value, harmless);
      return;
    }
    for (const Literal::Entry& entry : value.as<Literal::Table>())
      add_value(key + "." + toml_key(entry.key), entry.value, harmless);
  }

  template <class Spec>
  void add_typed(const Spec& spec, const Options& options) const {
    add("type", spec.type);
    for (const OptionSpec& option : spec.options) {
      if (!options.has(option.name)) continue;
      const Literal& value = options.literal(option.name);
      const std::size_t first = settings.size();
      add_value(option.name, value, option.harmless);
      const bool at_default = value.is_number() && option.fallback.is_number()
                                  ? value.number() == option.fallback.number()
                                  : value.str() == option.fallback.str();
      for (std::size_t i = first; i < settings.size(); ++i) settings[i].at_default = at_default;
    }
  }
};

void add_node_settings(const GraphNode& node, const GraphFlow& flow, const Graph& graph,
                       const SettingWriter& out) {
  out.add_typed(*node.spec, node.options);
  for (const Wire& wire : node.wires) out.add_expr("in." + wire.port, wire.expr);
  if (node.when) out.add_expr("when", *node.when);
  if (node.every) {
    const int optimizer = node.every->optimizer;
    out.add_expr(optimizer < 0 ? "every" : "every.updates." + graph.optimizers[optimizer].name,
                 node.every->interval);
  }
  Literal::List needs;
  for (const int need : node.needs) needs.emplace_back(flow.nodes[need].name);
  if (!needs.empty()) out.add("needs", needs);
}

void add_flow_settings(const GraphFlow& flow, const Graph& graph, std::vector<Setting>& settings) {
  const SettingWriter own{settings, "flow." + flow.name + ".", true};
  if (flow.steps) own.add_expr("steps", *flow.steps);
  if (flow.until) own.add_expr("until", *flow.until);
  for (const FlowOutput& output : flow.outputs) own.add_expr("outputs." + output.name, output.expr);
  if (flow.precision != Precision::float32) {
    SettingWriter{settings, own.prefix, !flow.trains}.add(
        "precision", precision_names[static_cast<std::size_t>(flow.precision)]);
  }
  for (const GraphLoop& loop : flow.loops)
    SettingWriter{settings, flow.name + "." + loop.name + ".", !flow.trains}.add("repeat",
                                                                                 loop.rounds);
  std::string previous;
  for (const GraphNode& node : flow.nodes) {
    SettingWriter out{settings, flow.name + "." + node.name + ".",
                      !flow.trains || node.spec->observes};
    // A pruned node keeps its `otherwise` only while a running node reads it.
    for (std::size_t i = 0; i < node.otherwise.size(); ++i) {
      if (const std::optional<Expr>& expr = node.otherwise[i])
        out.add_expr("otherwise." + node.outputs[i], *expr);
    }
    out.all_harmless = out.all_harmless || node.pruned;
    add_node_settings(node, flow, graph, out);
    if (out.all_harmless) continue;
    out.add("after", previous);
    previous = node.name;
  }
}

std::set<std::string> models_in_training(const Graph& graph) {
  std::set<std::string> names;
  for (const GraphFlow& flow : graph.flows) {
    if (!flow.trains) continue;
    for (const GraphModel& model : with_only_needed(graph, flow).models) names.insert(model.name);
  }
  return names;
}

}  // namespace

std::vector<Setting> list_settings(const Graph& graph) {
  std::vector<Setting> settings;
  const SettingWriter top{settings};
  top.add("seed", static_cast<std::int64_t>(graph.seed));
  const std::set<std::string> in_training = models_in_training(graph);
  for (const GraphModel& model : graph.models) {
    const SettingWriter out{settings, "model." + model.name + ".",
                            !in_training.contains(model.name)};
    if (model.copy_of.empty()) {
      out.add_typed(*model.spec, model.options);
    } else {
      out.add("copy_of", model.copy_of);
    }
    if (!model.weights.empty()) out.add("weights", model.weights, true);
    if (!entries_of(&model.remember).empty()) out.add_value("remember", model.remember, true);
  }
  for (const GraphOptimizer& optimizer : graph.optimizers) {
    SettingWriter{settings, "optimizer." + optimizer.name + "."}.add_typed(*optimizer.spec,
                                                                           optimizer.options);
  }
  for (const GraphState& state : graph.state) top.add("state." + state.name, state.initial);
  const SettingWriter init{settings, "init.", true};
  if (!graph.init.from.empty()) init.add("from", graph.init.from);
  for (const auto& model : graph.init.models) init.add("models." + model.first, model.second);
  init.add("partial", graph.init.partial);
  for (const GraphFlow& flow : graph.flows) add_flow_settings(flow, graph, settings);
  return settings;
}

}  // namespace flowrun
