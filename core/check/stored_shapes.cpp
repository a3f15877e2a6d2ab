#include "core/check/stored_shapes.h"

#include <algorithm>

#include "core/expr/host.h"
#include "core/plan/needed.h"
#include "core/read/arguments.h"
#include "core/read/table.h"
#include "core/read/words.h"

namespace flowrun {
namespace {

struct StoredModel {
  std::string place;
  std::string name;
  std::string preferred_name = {};
};

std::optional<StoredModel> origin_of_weights(const GraphModel& model, const Graph& graph,
                                             const LoadRequest& request) {
  if (!request.shapes_from.empty() && !frozen_models(graph).contains(model.name))
    return StoredModel{request.shapes_from, model.name};
  const GraphInit& init = graph.init;
  const auto mapped =
      std::ranges::find_if(init.models, [&](const auto& pair) { return pair.first == model.name; });
  // Whoever asks for the tensors that fit means the shapes to differ.
  const bool from_init = !init.from.empty() && !init.partial;
  if (from_init && mapped != init.models.end()) return StoredModel{init.from, mapped->second};
  if (!model.weights.empty()) return StoredModel{model.weights, model.name, model.stored_as};
  if (from_init && init.models.empty()) return StoredModel{init.from, model.name};
  return std::nullopt;
}

/// The param's name, if the value is "${param}".
std::string sole_param(const Literal* written, const Literal& document) {
  if (written == nullptr || !written->is<std::string>()) return {};
  for (const std::string& name : keys_of(document.find("params"))) {
    if (written->as<std::string>() == "${" + name + "}") return name;
  }
  return {};
}

bool adopt_option(const std::string& model, const std::string& option, const Literal& stored,
                  Literal& document) {
  const Literal* written = document.find("model")->find(model)->find(option);
  const std::string param = stored.is<Literal::None>() ? "" : sole_param(written, document);
  Literal& target = param.empty() ? slot_at(document, {"model", model, option}, stored.where)
                                  : slot_at(document, {"params", param, "default"}, stored.where);
  if (on_command_line(target.where)) return false;
  target = stored;
  return true;
}

bool adopt_options(const GraphModel& model, const Literal& stored, const Location& origin,
                   Literal& document) {
  bool changed = false;
  for (const OptionSpec& option : model.spec->options) {
    if (!option.of_weights) continue;
    // Weights that do not know an option were made before it existed.
    const Literal* known = stored.find(option.name);
    const Literal value = located(known != nullptr ? *known : option.fallback, origin);
    const Literal* ours = model.options.values.find(option.name);
    if (host::equal(value, ours != nullptr ? *ours : Literal())) continue;
    changed = adopt_option(model.name, option.name, value, document) || changed;
  }
  return changed;
}

bool adopt_remembered(const GraphModel& /*model*/, const Literal& stored, const Location& origin,
                      Literal& document) {
  bool changed = false;
  for (const std::string& param : keys_of(document.find("params"))) {
    const Literal* value = stored.find("remember." + param);
    if (value == nullptr) continue;
    Literal& target = slot_at(document, {"params", param, "default"}, origin);
    if (on_command_line(target.where)) continue;
    target = located(escaped(*value), origin);
    changed = true;
  }
  return changed;
}

/// Calls `adopt` with what is stored about each model that is `concerned`.
template <class Concerned, class Adopt>
std::vector<std::string> adopt_from_weights(const LoadRequest& request, const Graph& declared,
                                            Literal& document, Report& report,
                                            const Concerned& concerned, const Adopt& adopt) {
  std::vector<std::string> changed;
  for (const GraphModel& model : declared.models) {
    if (model.spec == nullptr || !model.copy_of.empty() || !concerned(model)) continue;
    const auto origin = origin_of_weights(model, declared, request);
    if (!origin) continue;
    const Location where{std::make_shared<SourceText>(SourceText{origin->place, ""})};
    try {
      Literal stored;
      for (const std::string& name : {origin->preferred_name, origin->name}) {
        if (!name.empty() && !stored.is<Literal::Table>())
          stored = request.stored_options(origin->place, name, *model.spec);
      }
      if (stored.is<Literal::Table>() && adopt(model, stored, where, document))
        changed.push_back(model.name);
    } catch (const InputError& error) {
      report.fatal({}, error.what());
    }
  }
  return changed;
}

}  // namespace

std::vector<std::string> adopt_stored_shapes(const LoadRequest& request, const Graph& declared,
                                             Literal& document, Report& report) {
  return adopt_from_weights(
      request, declared, document, report, [](const GraphModel&) { return true; }, adopt_options);
}

bool adopt_remembered_params(const LoadRequest& request, const Graph& declared, Literal& document,
                             Report& report) {
  const auto remembers = [](const GraphModel& model) {
    return !entries_of(&model.remember).empty();
  };
  return !adopt_from_weights(request, declared, document, report, remembers, adopt_remembered)
              .empty();
}

}  // namespace flowrun
