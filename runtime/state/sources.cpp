#include "runtime/state/sources.h"

#include <fmt/format.h>

#include <algorithm>

#include "core/plan/influence.h"
#include "core/text.h"
#include "runtime/digest.h"
#include "runtime/exec/built_flow.h"
#include "runtime/exec/session.h"
#include "runtime/host/plugin.h"
#include "runtime/state/weight_plan.h"
#include "runtime/store/local_paths.h"
#include "runtime/store/settings.h"

namespace flowrun {
namespace {

const std::string from_the_seed = "seed";

std::string weights_key(const std::string& model) { return "model." + model + ".weights"; }

/// The paths that the flow's source lists itself.
std::vector<std::string> data_paths_of(const GraphFlow& flow) {
  return flow.batch < 0 ? std::vector<std::string>{} : paths_in(flow.nodes[0].options.values.str());
}

std::string digest_of_path(const std::string& path) {
  std::error_code error;
  return std::filesystem::exists(path, error) ? digest_of_files(path) : digest_of(path);
}

std::filesystem::path plugin_behind(const Setting& setting) {
  if (setting.harmless || !setting.key.ends_with(".type")) return {};
  const Literal type = value_of(setting);
  return type.is<std::string>() ? plugin_with(type.as<std::string>()) : std::filesystem::path();
}

}  // namespace

RunSources::RunSources(Session& session, const GraphFlow& flow, const WeightPlan& plan)
    : session_(&session),
      flow_(&flow),
      plan_(&plan),
      steering_models_(what_steers(session.graph(), flow).models) {
  const std::vector<std::string> data = data_paths_of(flow);
  for (const Setting& setting : session.graph().settings) {
    if (!setting.reads_files && setting.harmless) continue;
    if (const std::filesystem::path plugin = plugin_behind(setting); !plugin.empty()) {
      // An upgrade makes users rebuild their plugins, so only builds for one flowrun are compared.
      digests_[fmt::format("{} (its plugin for {})", printable(setting.key), engine_stamp())] =
          digest_of_files(plugin);
    }
    for (const std::string& path : paths_in(setting.value)) {
      // The file of a class is among its model's sources.
      if (std::ranges::count(data, path) == 0 && member_of(path).empty())
        digests_[printable(setting.key)] += digest_of_path(path);
    }
  }
  digest_code();
}

void RunSources::digest_code() {
  Session& session = *session_;
  for (const GraphModel& model : session.graph().models) {
    if (!steering_models_.contains(model.name) || !model.copy_of.empty()) continue;
    for (const auto& [name, text] : session.model(model.name).sources())
      digests_[fmt::format("model.{} ({})", model.name, printable(name))] = digest_of(text);
  }
  for (const auto& [flow, built] : session.flows()) {
    for (const BuiltNode& node : built->nodes()) {
      const std::string key = flow + "." + node.declared().name;
      const Setting* type = find_setting(session.graph().settings, key + ".type");
      if (node.behaviour() == nullptr || type == nullptr || type->harmless) continue;
      for (const auto& [name, text] : node.behaviour()->sources())
        digests_[fmt::format("{} ({})", key, printable(name))] = digest_of(text);
    }
  }
}

void RunSources::start() {
  const std::vector<std::string> names = names_of(session_->graph().models);
  record_weights({names.begin(), names.end()}, plan_->load(*session_));
}

void RunSources::record_weights(const std::set<std::string>& models,
                                const std::map<std::string, std::string>& loaded) {
  for (const std::string& model : models)
    digests_[weights_key(model)] = loaded.contains(model) ? loaded.at(model) : from_the_seed;
}

void RunSources::compare(Checkpoint& checkpoint, std::vector<Change>& changes) {
  for (const auto& [key, digest] : digests_) {
    const auto was = checkpoint.sources.find(key);
    if (was != checkpoint.sources.end() && was->second != digest)
      changes.push_back({key + ": its files have changed"});
  }

  // Format 1 tells where a run began by the path alone, which may differ if the weights moved.
  const auto init = std::ranges::find(changes, "init.from", &Change::key);
  if (checkpoint.format == 1 && init != changes.end() && !session_->graph().init.from.empty()) {
    const Setting* stored = find_setting(checkpoint.settings, init->key);
    const Literal was = stored != nullptr ? value_of(*stored) : Literal();
    init->harmless = was.is<std::string>() && !std::filesystem::exists(was.as<std::string>());
  }

  const Graph& graph = session_->graph();
  for (const GraphModel& model : graph.models) compare_weights(model, checkpoint, changes);
  std::erase_if(checkpoint.files, [&](const auto& file) {
    const std::string key = "model." + file.first + ".type";
    const Setting* was = find_setting(checkpoint.settings, key);
    return was != nullptr && index_of(graph.models, file.first) < 0 &&
           (was->harmless || find_setting(graph.settings, key) != nullptr);
  });
}

void RunSources::compare_weights(const GraphModel& model, Checkpoint& checkpoint,
                                 std::vector<Change>& changes) {
  const std::string key = weights_key(model.name);
  const bool steers = steering_models_.contains(model.name);
  const bool frozen = session_->frozen_models().contains(model.name);
  const WeightOrigin& origin = plan_->origin(model.name);
  const auto stored = checkpoint.files.find(model.name);

  std::optional<std::string> was;
  if (checkpoint.sources.contains(key)) {
    was = checkpoint.sources.at(key);
  } else if (frozen && stored != checkpoint.files.end() && !origin.place.empty()) {
    was = digest_of(stored->second);
  }
  const std::optional<std::string> given = plan_->digest_at_origin(model.name);
  if (was || given) digests_[key] = was ? *was : given.value_or("");

  const bool has_other_options = std::ranges::any_of(changes, [&](const Change& change) {
    const std::string prefix = "model." + model.name + ".";
    return change.key.starts_with(prefix) && change.key != key &&
           !change.key.starts_with(prefix + "remember");
  });
  bool starts_anew = stored == checkpoint.files.end() ? !session_->model(model.name).state().empty()
                                                      : !steers && frozen && has_other_options;
  if (was && given && *was != *given) {
    const bool takes_them = frozen && origin.kind == WeightOrigin::Kind::own;
    changes.push_back(
        {fmt::format("model '{}' began with other weights than {} holds now{}", model.name,
                     printable(origin.place), takes_them ? "" : "; a resumed run keeps its own"),
         !steers, !steers && what_scores(session_->graph(), *flow_).models.contains(model.name)});
    starts_anew = starts_anew || takes_them;
  }
  if (!starts_anew) return;
  to_start_.insert(model.name);
  checkpoint.files.erase(model.name);
}

void RunSources::finish_resume(const Checkpoint& checkpoint) {
  for (const std::string& model : to_start_) {
    if (!checkpoint.frozen.contains(model) || !steering_models_.contains(model) ||
        !plan_->origin(model).place.empty() || digests_[weights_key(model)] == from_the_seed)
      continue;
    throw InputError(fmt::format(
        "the checkpoint's {}.safetensors is corrupt; name the weights that the run began with",
        model));
  }
  record_weights(to_start_, plan_->load(*session_, to_start_));
}

}  // namespace flowrun
