#include "core/draw/weights.h"

#include <utility>

#include "core/check/options.h"
#include "core/draw/labels.h"
#include "core/draw/palette.h"
#include "core/plan/plan.h"

namespace flowrun::draw {
namespace {

std::string key_of(const GraphModel& model) { return "model " + model.name; }
std::string key_of(const GraphOptimizer& optimizer) { return "optimizer " + optimizer.name; }

/// Without a `type`, the declaration is at fault.
Box weights_box(std::string id, Box::Shape shape, const std::string& name,
                const std::string& type) {
  return {.id = std::move(id),
          .shape = shape,
          .lines = titled(name, type),
          .fill = type.empty() ? palette::mistake.fill : palette::weights.fill,
          .faulty = type.empty()};
}

Box box_of(const GraphModel& model, std::string id) {
  std::string type;
  if (model.spec != nullptr)
    type = model.copy_of.empty() ? model.spec->type : "copy of " + model.copy_of;
  return weights_box(std::move(id), Box::Shape::model, model.name, type);
}

Box box_of(const GraphOptimizer& optimizer, std::string id) {
  return weights_box(std::move(id), Box::Shape::optimizer, optimizer.name,
                     optimizer.spec != nullptr ? optimizer.spec->type : "");
}

class WeightUses {
 public:
  explicit WeightUses(const FlowView& view) : view_(view) {}

  Weights weights() && {
    for (const GraphNode& node : view_.flow.nodes) {
      if (!view_.shows(node) || view_.is_off(node)) continue;
      const std::string box = view_.box_id(node.name);
      for (const OptionSpec& option : node.spec->options) {
        if (node.options.has(option.name)) add_option(box, option, node.options);
      }
      if (node.spec->role == Role::update && node.optimizer >= 0)
        add_step(box, view_.graph.optimizers[node.optimizer]);
    }
    return std::move(weights_);
  }

 private:
  /// The id of its box, which is added on first use.
  template <class Declared>
  std::string place(const Declared& declared) {
    std::string id = view_.flow.name + " " + key_of(declared);
    if (weights_.keys.insert(key_of(declared)).second)
      weights_.boxes.push_back(box_of(declared, id));
    return id;
  }

  std::string place_model(const std::string& name) {
    return place(view_.graph.models.at(index_of(view_.graph.models, name)));
  }

  void link(const std::string& from, const std::string& to, const std::string& label, bool upward) {
    if (!linked_.insert({from, to}).second) return;
    Arrow arrow{.from = from, .to = to, .kind = Arrow::Kind::weights, .upward = upward};
    if (!label.empty()) arrow.labels.push_back(shown_text(label));
    weights_.arrows.push_back(std::move(arrow));
  }

  void add_read(const std::string& box, const std::string& model, const std::string& label = {}) {
    link(place_model(model), box, label, false);
  }

  void add_option(const std::string& box, const OptionSpec& option, const Options& options) {
    if (option.kind == OptionKind::model || option.kind == OptionKind::method) {
      add_read(box, model_of(options.text(option.name)));
    } else if (option.kind == OptionKind::models) {
      for (const std::string& model : options.texts(option.name)) add_read(box, model);
    } else if (option.kind == OptionKind::model_map) {
      for (const Literal::Entry& entry : entries_of(&options.literal(option.name)))
        add_read(box, entry.value.as<std::string>(), "as " + entry.key);
    } else if (option.kind == OptionKind::written_model) {
      link(box, place_model(options.text(option.name)), "writes", true);
    }
  }

  void add_step(const std::string& box, const GraphOptimizer& optimizer) {
    const std::string id = place(optimizer);
    link(box, id, "steps", true);
    for (const std::string& model : models_of(optimizer))
      link(id, place_model(model), "trains", true);
  }

  const FlowView& view_;
  Weights weights_;
  std::set<std::pair<std::string, std::string>> linked_;
};

}  // namespace

Weights weights_of(const FlowView& view) { return WeightUses(view).weights(); }

std::vector<Box> unused_weights(const Graph& graph, const std::set<std::string>& keys) {
  std::vector<Box> boxes;
  const auto add_unused = [&](const auto& declarations) {
    for (const auto& declared : declarations) {
      if (!keys.contains(key_of(declared))) boxes.push_back(box_of(declared, key_of(declared)));
    }
  };
  add_unused(graph.models);
  add_unused(graph.optimizers);
  return boxes;
}

}  // namespace flowrun::draw
