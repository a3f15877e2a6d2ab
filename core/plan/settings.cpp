#include "core/plan/settings.h"

#include "core/plan/influence.h"
#include "core/plan/needed.h"
#include "core/plan/plan.h"
#include "core/read/table.h"

namespace flowrun {
namespace {

/// Adds settings under one prefix.
struct SettingWriter {
  std::vector<Setting>& settings;
  std::string prefix;
  bool steers = false;
  bool scores = false;

  Setting& add(const std::string& key, const Literal& value) const {
    return settings.emplace_back(
        Setting{.key = prefix + key, .value = value.str(), .harmless = !steers, .scores = scores});
  }

  void add_expr(const std::string& key, const Expr& expr) const {
    const bool plain =
        expr.kind == Expr::Kind::constant && (expr.value.is_number() || expr.value.is<bool>());
    add(key, plain ? expr.value : Literal(expr.str())).expression = true;
  }

  /// A table is listed key by key, so that a change names the key and their order does not count.
  void add_value(const std::string& key, const Literal& value) const {
    if (entries_of(&value).empty()) add(key, value);
    for (const Literal::Entry& entry : entries_of(&value))
      add_value(key + "." + toml_key(entry.key), entry.value);
  }

  template <class Spec>
  void add_typed(const Spec& spec, const Options& options, bool reads_files) const {
    add("type", spec.type);
    for (const OptionSpec& option : spec.options) {
      if (!options.has(option.name)) continue;
      const Literal& value = options.literal(option.name);
      const std::size_t first = settings.size();
      add_value(option.name, value);
      const bool at_default = value.is_number() && option.default_value.is_number()
                                  ? value.number() == option.default_value.number()
                                  : value.str() == option.default_value.str();
      for (std::size_t i = first; i < settings.size(); ++i) {
        Setting& setting = settings[i];
        setting.harmless = setting.harmless || option.harmless;
        setting.scores = setting.scores && !option.harmless;
        setting.at_default = at_default;
        setting.expression = option.kind == OptionKind::schedule;
        setting.reads_files = steers && reads_files;
      }
    }
  }
};

class SettingLister {
 public:
  SettingLister(const Graph& graph, const GraphFlow* flow) : graph_(&graph), flow_(flow) {
    if (flow == nullptr) return;
    steering_ = what_steers(graph, *flow);
    scoring_ = what_scores(graph, *flow);
  }

  std::vector<Setting> list() {
    const SettingWriter top{settings_, "", true};
    top.add("seed", static_cast<std::int64_t>(graph_->seed));
    for (const GraphModel& model : graph_->models) add_model(model);
    add_optimizers();
    for (const GraphState& state : graph_->state) top.add("state." + state.name, state.initial);

    const SettingWriter init{settings_, "init."};
    if (!graph_->init.from.empty()) init.add("from", graph_->init.from);
    for (const auto& model : graph_->init.models) init.add("models." + model.first, model.second);
    init.add("partial", graph_->init.partial);

    for (const GraphFlow& flow : graph_->flows) add_flow(flow);
    return std::move(settings_);
  }

 private:
  void add_model(const GraphModel& model) {
    const bool steers = steering_.models.contains(model.name);
    const SettingWriter out{settings_, "model." + model.name + ".", steers,
                            !steers && scoring_.models.contains(model.name)};
    if (model.copy_of.empty()) {
      out.add_typed(*model.spec, model.options, /*reads_files=*/true);
    } else {
      out.add("copy_of", model.copy_of);
    }
    // Weights are compared by their content.
    const SettingWriter harmless{settings_, out.prefix};
    if (!model.weights.empty()) harmless.add("weights", model.weights);
    if (!entries_of(&model.remember).empty()) harmless.add_value("remember", model.remember);
  }

  void add_optimizers() {
    const std::vector<GraphOptimizer> own =
        flow_ != nullptr ? with_only_needed(*graph_, *flow_).optimizers : graph_->optimizers;
    for (std::size_t i = 0; i < graph_->optimizers.size(); ++i) {
      const GraphOptimizer& optimizer = graph_->optimizers[i];
      const bool steers = i < own.size() && !models_of(own[i]).empty();
      SettingWriter{settings_, "optimizer." + optimizer.name + ".", steers}.add_typed(
          *optimizer.spec, optimizer.options, /*reads_files=*/true);
    }
  }

  void add_flow(const GraphFlow& flow) {
    const bool steers = steering_.flows.contains(flow.name);
    const bool scores = &flow != flow_ && scoring_.flows.contains(flow.name);
    const std::string prefix = "flow." + flow.name + ".";
    // A training may grow longer, but an evaluation that is longer has another result.
    const SettingWriter own{settings_, prefix, steers && &flow != flow_, scores};
    if (flow.steps) own.add_expr("steps", *flow.steps);
    if (flow.until) own.add_expr("until", *flow.until);
    for (const FlowOutput& output : flow.outputs) {
      SettingWriter{settings_, prefix, own.steers}.add_expr("outputs." + output.name, output.expr);
    }
    if (flow.precision != Precision::float32) {
      SettingWriter{settings_, prefix, steers, scores}.add(
          "precision", precision_names[static_cast<std::size_t>(flow.precision)]);
    }
    for (const GraphLoop& loop : flow.loops) {
      SettingWriter{settings_, flow.name + "." + loop.name + ".", steers, scores}.add("repeat",
                                                                                      loop.rounds);
    }

    std::string previous;
    for (const GraphNode& node : flow.nodes) {
      const std::string name = flow.name + "." + node.name;
      add_node(flow, node, name);
      if (!steers || node.pruned || !steering_.nodes.contains(name)) continue;
      SettingWriter{settings_, name + ".", true}.add("after", previous);
      previous = node.name;
    }
  }

  void add_node(const GraphFlow& flow, const GraphNode& node, const std::string& name) {
    const NodeSpec& spec = *node.spec;
    // What the training's own nodes make of the weights is no change of the measure.
    const bool scores =
        scoring_.nodes.contains(name) && (&flow != flow_ || spec.has(Effect::observes));
    SettingWriter out{settings_, name + ".", steering_.nodes.contains(name), scores};
    // A pruned node keeps its `otherwise` only while a running node reads it.
    for (std::size_t i = 0; i < node.otherwise.size(); ++i) {
      if (const std::optional<Expr>& expr = node.otherwise[i])
        out.add_expr("otherwise." + node.outputs[i], *expr);
    }
    out.steers = out.steers && !node.pruned;

    SettingWriter options = out;
    options.scores = scores && spec.role != Role::checkpoint && spec.role != Role::batch;
    // A source lists its data itself, and the paths of a node that writes are its outputs.
    options.add_typed(spec, node.options, spec.role != Role::source && !spec.has(Effect::writes));

    for (const Wire& wire : node.wires) {
      const std::string key = name + ".in." + wire.port;
      SettingWriter{settings_, "", out.steers && steering_.wires.contains(key),
                    scores && scoring_.wires.contains(key)}
          .add_expr(key, wire.expr);
    }
    out.scores = scores && !spec.has(Effect::observes);
    if (node.when) out.add_expr("when", *node.when);
    if (node.every) {
      const int optimizer = node.every->optimizer;
      out.add_expr(optimizer < 0 ? "every" : "every.updates." + graph_->optimizers[optimizer].name,
                   node.every->interval);
    }
    Literal::List needs;
    for (const int need : node.needs) needs.emplace_back(flow.nodes[need].name);
    if (!needs.empty()) out.add("needs", needs);
  }

  const Graph* graph_;
  const GraphFlow* flow_;
  Influence steering_;
  Influence scoring_;
  std::vector<Setting> settings_;
};

}  // namespace

std::vector<Setting> list_settings(const Graph& graph, const std::string& flow) {
  return SettingLister(graph, graph.find_flow(flow)).list();
}

}  // namespace flowrun
