#include "core/check/stored_shapes.h"

#include <fmt/format.h>

#include <set>

#include "core/expand/template.h"
#include "core/expr/host.h"
#include "core/plan/needed.h"
#include "core/plan/weights.h"
#include "core/read/arguments.h"
#include "core/read/table.h"
#include "core/read/words.h"
#include "core/text.h"

namespace flowrun {
namespace {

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

}  // namespace

const WeightFit::Stored* WeightFit::look_up(const GraphModel& model, const Graph& declared) {
  stored_.erase(model.name);
  if (model.spec == nullptr || !model.copy_of.empty()) return nullptr;
  const WeightOrigin origin =
      origin_of_weights(model, declared, {.run = request_->run, .frozen = frozen_models(declared)});
  // Whoever asks for the tensors that fit means the shapes to differ.
  if (origin.kind == WeightOrigin::Kind::init && declared.init.partial) return nullptr;
  try {
    for (const std::string& name : origin.names) {
      Literal settings = request_->stored_options(origin.place, name, *model.spec);
      if (!settings.is<Literal::Table>()) continue;
      const Location where{std::make_shared<SourceText>(SourceText{origin.place, ""})};
      return &(stored_[model.name] = {std::move(settings), where});
    }
  } catch (const InputError& error) {
    report_->fatal({}, error.what());
  }
  return nullptr;
}

bool WeightFit::adopt_params(const Graph& declared) {
  std::set<std::string> adopted;
  for (const GraphModel& model : declared.models) {
    const Stored* stored = entries_of(&model.remember).empty() ? nullptr : look_up(model, declared);
    if (stored == nullptr) continue;
    for (const std::string& param : keys_of(document_->find("params"))) {
      const Literal* value = stored->settings.find("remember." + param);
      if (value == nullptr || adopted.contains(param)) continue;
      Literal& target = slot_at(*document_, {"params", param, "default"}, stored->where);
      if (on_command_line(target.where)) continue;
      if (value->str().find(hidden_path) != std::string::npos) {
        hidden_[param] = stored->where;
        continue;
      }
      target = located(escaped(*value), stored->where);
      adopted.insert(param);
    }
  }
  return !adopted.empty();
}

std::vector<std::string> WeightFit::adopt_options(const Graph& declared) {
  std::vector<std::string> changed;
  for (const GraphModel& model : declared.models) {
    const Stored* stored = look_up(model, declared);
    if (stored == nullptr) continue;
    for (const OptionSpec& option : model.spec->options) {
      const Literal* known = stored->settings.find(option.name);
      if (!option.of_weights || (known == nullptr && !option.optional && !stored->is_complete()))
        continue;
      // Our own weights that do not know an option were made before it existed.
      const Literal value =
          located(known != nullptr ? *known : option.default_value, stored->where);
      const Literal* ours = model.options.values.find(option.name);
      if (!host::equal(value, ours != nullptr ? *ours : Literal()) &&
          adopt_option(model.name, option.name, value, *document_) && !holds(changed, model.name))
        changed.push_back(model.name);
    }
  }
  return changed;
}

void WeightFit::check(const Graph& graph, const GraphFlow& flow) const {
  const std::set<std::string> changed = models_changed_in(graph, flow);
  std::set<std::string> checked;
  for (const std::string& name : models_used_by(graph, flow)) {
    const GraphModel* model = &graph.models[index_of(graph.models, name)];
    check_hidden_paths(*model);
    while (!model->copy_of.empty()) model = &graph.models[index_of(graph.models, model->copy_of)];
    const auto stored = stored_.find(model->name);
    if (request_->accept_changes || stored == stored_.end() || changed.contains(model->name) ||
        !checked.insert(model->name).second)
      continue;
    check_options(*model, stored->second);
    check_params(*model, stored->second);
  }
}

void WeightFit::check_options(const GraphModel& model, const Stored& stored) const {
  for (const OptionSpec& option : model.spec->options) {
    const Literal* theirs = stored.settings.find(option.name);
    const Literal* ours = model.options.values.find(option.name);
    if (!option.of_weights || ours == nullptr ||
        (!stored.is_complete() && (theirs == nullptr || option.sets == AudioFact::none)))
      continue;
    report_mismatch(model, stored, option.name, theirs != nullptr ? *theirs : option.default_value,
                    *ours);
  }
}

void WeightFit::check_params(const GraphModel& model, const Stored& stored) const {
  for (const std::string& param : model.insists_on) {
    const Literal* theirs = stored.settings.find("remember." + param);
    const Literal* ours = model.remember.find(param);
    if (theirs != nullptr && ours != nullptr) report_mismatch(model, stored, param, *theirs, *ours);
  }
}

void WeightFit::check_hidden_paths(const GraphModel& user) const {
  const Literal* weights = document_->find("model")->find(user.name)->find("weights");
  for (const auto& [param, where] : hidden_) {
    if (weights == nullptr || !mentions_param(*weights, param, *document_)) continue;
    report_->error(where,
                   fmt::format("these weights were made with a local folder as '{}', and do not "
                               "tell where it is",
                               param),
                   fmt::format("add {}=... to the command", param));
  }
}

void WeightFit::report_mismatch(const GraphModel& model, const Stored& stored,
                                const std::string& key, const Literal& theirs,
                                const Literal& ours) const {
  if (host::equal(theirs, ours)) return;
  report_->error(
      ours.where,
      fmt::format("the weights of model '{}' in {} were made with {} = {}, not {}", model.name,
                  printable(stored.where.source->name), key, theirs.brief(), ours.brief()),
      "leave the setting to them, or take other weights; --accept-changes uses them all the same");
}

}  // namespace flowrun
