#include "runtime/state/weight_plan.h"

#include <fmt/format.h>

#include <algorithm>

#include "core/plan/needed.h"
#include "core/read/table.h"
#include "core/text.h"
#include "runtime/digest.h"
#include "runtime/exec/session.h"
#include "runtime/store/checkpoint_folder.h"
#include "runtime/tensor_match.h"
#include "runtime/weights/stored_weights.h"

namespace flowrun {
namespace {

using Origin = WeightOrigin::Kind;

std::string_view advice_for(Origin origin) {
  if (origin == Origin::own)
    return "Give the model the options that these weights were trained with";
  if (origin == Origin::run)
    return "Give the same preset and params as in training, or run the run's own graph.toml";
  return "Choose models with 'init.models=[\"name\"]', or load what fits with init.partial=true";
}

/// A tied tensor whose copies differ stays under both names, and is then reported.
void untie(TensorMap& stored, const Model& model) {
  for (const auto& [other, own] : model.tied_names()) {
    const auto copy = stored.find(other);
    if (copy != stored.end() &&
        stored.try_emplace(own, copy->second).first->second.equal(copy->second))
      stored.erase(copy);
  }
}

class WeightLoader {
 public:
  explicit WeightLoader(Session& session) : session_(&session) {}

  /// Returns whether any tensor fitted.
  bool load(const std::string& model, const WeightOrigin& origin) {
    auto [stored, place] = read(origin);
    untie(stored, session_->model(model));
    const Mismatch mismatch = copy_matching(stored, session_->model(model).state());
    const std::string about = fmt::format("model '{}' from {}", model, printable(place.string()));
    const std::string details = stored.empty() ? " no such model is stored there" : mismatch.str();
    digests[model] = digest_of(stored);
    if (!mismatch.any()) {
      session_->console().say(fmt::format("Loaded {} (weights {:.8})", about, digests[model]));
    } else if (origin.kind == Origin::init && session_->graph().init.partial) {
      session_->console().warn(
          fmt::format("loaded {} tensors of {}:{}", mismatch.matched, about, details));
    } else {
      problems_[origin.kind] += fmt::format("cannot load {}:{}\n", about, details);
    }
    for (const auto& [name, tensor] : stored) {
      if (!tensor.isnan().any().item<bool>()) continue;
      throw InputError(fmt::format("cannot load {}: {} holds NaN", about, printable(name)));
    }
    return mismatch.matched > 0;
  }

  /// Throws for all that did not fit.
  void finish() const {
    std::string message;
    for (const auto& [origin, problems] : problems_)
      message.append(message.empty() ? "" : "\n").append(problems).append(advice_for(origin));
    if (!message.empty()) throw InputError(message);
  }

  std::map<std::string, std::string> digests;

 private:
  std::pair<TensorMap, std::filesystem::path> read(const WeightOrigin& origin) {
    if (origin.kind != Origin::run) {
      const StoredWeights stored(origin.place);
      return {stored.tensors(origin.names), stored.path()};
    }
    const CheckpointFolder checkpoints(origin.place);
    if (!of_run_) {
      of_run_ = checkpoints.read_newest([&](const std::string& damage) { session_->warn(damage); });
    }
    if (!of_run_) throw InputError(printable(origin.place) + " has lost its checkpoints");
    const auto name = std::ranges::find_if(
        origin.names, [&](const std::string& one) { return of_run_->files.contains(one); });
    return {name != origin.names.end() ? of_run_->files.at(*name) : TensorMap(),
            checkpoints.path_of(of_run_->step)};
  }

  Session* session_;
  std::optional<Checkpoint> of_run_;
  std::map<Origin, std::string> problems_;
};

std::map<std::string, std::string> stand_ins_of(const Graph& graph, const GraphFlow& flow) {
  std::map<std::string, std::string> stand_ins;
  const GraphNode* evaluation = evaluation_of(graph, flow);
  if (evaluation == nullptr) return stand_ins;
  for (const OptionSpec& option : evaluation->spec->options) {
    if (option.kind != OptionKind::model_map) continue;
    for (const Literal::Entry& alias : entries_of(evaluation->options.values.find(option.name)))
      stand_ins[alias.key] = alias.value.as<std::string>();
  }
  return stand_ins;
}

}  // namespace

bool applies_the_run(const Graph& graph, const GraphFlow& flow) {
  if (flow.trains || graph.optimizers.empty() || !graph.init.from.empty()) return false;
  return !std::ranges::includes(frozen_models(graph), models_used_by(graph, flow));
}

WeightPlan::WeightPlan(const Graph& whole, const Graph& needed, const GraphFlow& flow,
                       std::filesystem::path run)
    : graph_(&needed),
      flow_(&flow),
      run_(std::move(run)),
      needed_trained_(models_needed_trained(whole, flow)) {
  const bool has_checkpoint = !CheckpointFolder(run_).steps().empty();
  WeightChoice choice{.run = has_checkpoint && applies_the_run(whole, flow) ? run_ : "",
                      .frozen = frozen_models(whole),
                      .trains = flow.trains,
                      .stand_ins = stand_ins_of(whole, flow)};
  const std::string& init = needed.init.from;
  // A run that resumes does without its `init`.
  if (!init.empty() && !needed.models.empty() &&
      (!flow.trains || !has_checkpoint || StoredWeights::at_hand(init)))
    choice.lone_init = StoredWeights(init).lone_model();
  for (const GraphModel& model : needed.models)
    origins_[model.name] = origin_of_weights(model, needed, choice);
}

void WeightPlan::expect_trained() const {
  for (const std::string& name : needed_trained_) {
    std::string original = name;
    while (origin(original).kind == Origin::copy)
      original = graph_->models[index_of(graph_->models, original)].copy_of;
    if (origin(original).kind == Origin::fresh) refuse_untrained(name);
  }
}

void WeightPlan::refuse_untrained(const std::string& model) const {
  const std::string& init = graph_->init.from;
  std::string cause = fmt::format("{} has no checkpoint", printable(run_.string()));
  if (flow_->trains) cause = fmt::format("no run of the flow '{}' was found", flow_->builds_on);
  if (!init.empty()) cause = fmt::format("init={} does not give them", printable(init));
  throw InputError(fmt::format(
      "the flow '{}' needs trained weights for the model '{}', but {}. Name the run with --out, or "
      "its weights with init=; init.untrained=true takes random ones",
      flow_->name, model, cause));
}

std::map<std::string, std::string> WeightPlan::load(Session& session) const {
  const std::vector<std::string> names = names_of(graph_->models);
  std::map<std::string, std::string> digests = load(session, {names.begin(), names.end()});
  const auto takes_init = [](const auto& model) { return model.second.kind == Origin::init; };
  if (!graph_->init.from.empty() && !origins_.empty() && flow_->trains &&
      std::ranges::none_of(origins_, takes_init))
    throw InputError(
        fmt::format("no model takes the weights of init={}", printable(graph_->init.from)));
  return digests;
}

std::map<std::string, std::string> WeightPlan::load(Session& session,
                                                    const std::set<std::string>& models) const {
  WeightLoader loader(session);
  std::optional<bool> any_of_init_fits;
  std::vector<std::string> left_untrained;
  for (const GraphModel& model : graph_->models) {
    if (!models.contains(model.name)) continue;
    const WeightOrigin& from = origin(model.name);
    if (from.kind == Origin::fresh) {
      session.console().say(fmt::format("Drew model '{}' from the seed", model.name));
    } else if (from.kind == Origin::copy) {
      copy_matching(session.model(model.copy_of).state(), session.model(model.name).state());
      session.console().say(fmt::format("Copied model '{}' from '{}'", model.name, model.copy_of));
    } else {
      const bool fits = loader.load(model.name, from) || session.model(model.name).state().empty();
      if (from.kind == Origin::init) any_of_init_fits = any_of_init_fits.value_or(false) || fits;
      if (!fits && needed_trained_.contains(model.name)) left_untrained.push_back(model.name);
    }
  }
  loader.finish();
  if (any_of_init_fits == false) throw InputError("no stored tensor fits any model");
  if (!left_untrained.empty()) refuse_untrained(left_untrained.front());
  return loader.digests;
}

std::optional<std::string> WeightPlan::digest_at_origin(const std::string& model) const {
  const WeightOrigin& from = origin(model);
  if (from.place.empty() || !StoredWeights::at_hand(from.place)) return std::nullopt;
  return digest_of(StoredWeights(from.place).tensors(from.names));
}

ModelNote WeightPlan::note(const std::string& model) const {
  const WeightOrigin& from = origin(model);
  if (from.place.empty() || !StoredWeights::at_hand(from.place)) return {};
  if (from.kind != Origin::run) return StoredWeights(from.place).note(from.names);
  const std::optional<Checkpoint> newest = CheckpointFolder(from.place).newest_manifest();
  return newest ? ModelNote::of(*newest, model) : ModelNote();
}

}  // namespace flowrun
