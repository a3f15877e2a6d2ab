#include "runtime/provenance.h"

#include <fmt/format.h>

#include "core/expr/host.h"
#include "core/plan/needed.h"
#include "core/plan/weights.h"
#include "core/read/table.h"
#include "core/text.h"
#include "runtime/digest.h"
#include "runtime/lineage.h"
#include "runtime/services.h"
#include "runtime/store/local_paths.h"
#include "runtime/store/settings.h"
#include "runtime/weights/stored_weights.h"

namespace flowrun {
namespace {

constexpr std::string_view mismatch_advice = "--accept-changes uses it all the same";

std::string identity_of(const ModelSpec& spec, const TensorMap& tensors) {
  const auto telling = tensors.find(spec.identified_by);
  return digest_of(telling != tensors.end() ? TensorMap{*telling} : tensors);
}

/// An average goes by the name of its original, since a run that loads it does.
const std::string& family_of(const GraphModel& model) {
  return model.copy_of.empty() ? model.name : model.copy_of;
}

}  // namespace

std::string Provenance::identity(const std::string& model) {
  const std::scoped_lock lock(mutex_);
  if (!identities_.contains(model) || !settings_.frozen.contains(model)) {
    const std::vector<GraphModel>& models = graph_->models;
    identities_[model] =
        identity_of(*models.at(index_of(models, model)).spec, models_->model(model).state());
  }
  return identities_[model];
}

std::string Provenance::note_for(const GraphFlow& flow, const Literal& params) {
  const Graph& graph = *graph_;
  const std::set<std::string> used = models_used_by(graph, flow);
  nlohmann::json note;
  for (const GraphModel& model : graph.models) {
    if (used.contains(model.name) && settings_.frozen.contains(model.name))
      note["models"][family_of(model)] = identity(model.name);
  }
  for (const Literal::Entry& param : entries_of(&params)) {
    if (paths_in(param.value.str()).empty())
      note["params"][printable(param.key)] = printable(param.value.str());
  }
  return note.is_null() ? "" : note.dump();
}

void Provenance::check_file(const std::string& note) {
  const std::scoped_lock lock(mutex_);
  if (note.empty() || accepts_changes() || sound_notes_.contains(note)) return;

  nlohmann::json parsed = parse_note(note);
  expect(parsed["models"], "it", /*spare_too=*/true);
  for (const GraphParam& param : graph_->params) {
    const auto stored = parsed["params"].find(param.name);
    if (stored == parsed["params"].end() || !stored->is_string()) continue;
    const Literal theirs = value_of({.value = *stored});
    if (host::equal(theirs, param.value)) continue;
    throw InputError(
        fmt::format("it was made with {0} = {1}, not {2}; give {0}={1}, or make it "
                    "again. {3}",
                    param.name, theirs.brief(), param.value.brief(), mismatch_advice));
  }
  for (const auto& model : parsed["models"].items()) {
    if (model.value().is_string()) makers_of_files_[model.key()] = model.value();
  }
  sound_notes_.insert(note);
}

void Provenance::check_weights(const std::string& model, const nlohmann::json& made_with) {
  const std::scoped_lock lock(mutex_);
  if (!accepts_changes()) expect(made_with, fmt::format("model '{}'", model), /*spare_too=*/false);
}

std::map<std::string, std::string> Provenance::makers_of_files() {
  const std::scoped_lock lock(mutex_);
  return makers_of_files_;
}

std::optional<std::string> Provenance::identity_of_frozen(const std::string& name, bool spare_too) {
  if (settings_.frozen.contains(name)) return identity(name);
  const int index = index_of(settings_.spare, name);
  if (!spare_too || index < 0 || !StoredWeights::at_hand(settings_.spare[index].weights))
    return std::nullopt;
  const WeightOrigin origin = origin_of_weights(settings_.spare[index], {}, {});
  return identity_of(*settings_.spare[index].spec,
                     StoredWeights(origin.place).tensors(origin.names));
}

void Provenance::expect(const nlohmann::json& identities, const std::string& product,
                        bool spare_too) {
  for (const auto& entry : identities.items()) {
    if (!entry.value().is_string()) continue;
    const std::string wanted = entry.value();
    const std::string name = in_quotes(entry.key());
    if (identity_of_frozen(entry.key(), spare_too).value_or(wanted) != wanted) {
      throw InputError(fmt::format(
          "{} was made with other weights of the model {} than this run has; name those. {}",
          product, name, mismatch_advice));
    }
    const auto& [identity, by] =
        expected_.try_emplace(entry.key(), wanted, product == "it" ? "an earlier file" : product)
            .first->second;
    if (identity == wanted) continue;
    throw InputError(fmt::format("{} was made with other weights of the model {} than {} was. {}",
                                 product, name, by, mismatch_advice));
  }
}

}  // namespace flowrun
