#include "runtime/run/context.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "core/plan/needed.h"
#include "core/report.h"
#include "core/text.h"
#include "runtime/exec/built_flow.h"
#include "runtime/key_changes.h"
#include "runtime/store/checkpoint_folder.h"
#include "runtime/store/data_index.h"
#include "runtime/store/local_paths.h"
#include "runtime/store/run_lock.h"
#include "runtime/weights/stored_weights.h"

namespace flowrun {
namespace {

/// The checkpoint of `init` or of the run folder from which the flow's models come, if there is
/// one.
std::optional<Checkpoint> checkpoint_behind(const Graph& needed, const WeightPlan& plan) {
  for (const GraphModel& model : needed.models) {
    const WeightOrigin& origin = plan.origin(model.name);
    if (origin.kind == WeightOrigin::Kind::run)
      return CheckpointFolder(origin.place).newest_manifest();
    if (origin.kind != WeightOrigin::Kind::init) continue;
    const std::filesystem::path place = StoredWeights(origin.place).path();
    return try_read_manifest(is_regular_file(place) ? place.parent_path() : place);
  }
  return std::nullopt;
}

/// What rank 0 tells the others.
struct StoredRun {
  std::vector<std::pair<std::string, std::string>> settings;
  nlohmann::json facts = nlohmann::json::object();
  std::string trained_on;
};

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(StoredRun, settings, facts, trained_on)

StoredRun find_stored_run(const Graph& needed, const GraphFlow& flow,
                          const std::filesystem::path& run, const WeightPlan& plan) {
  StoredRun stored;
  const bool starts = flow.trains && CheckpointFolder(run).steps().empty();
  const std::optional<Checkpoint> checkpoint = flow.trains && !starts
                                                   ? CheckpointFolder(run).newest_manifest()
                                                   : checkpoint_behind(needed, plan);
  if (starts) {
    const std::filesystem::path before = run_around(needed.init.from);
    if (checkpoint && !before.empty() && exists(index_file(before, checkpoint->flow)))
      stored.trained_on = read_file(index_file(before, checkpoint->flow));
    return stored;
  }
  if (checkpoint) {
    stored.facts = checkpoint->facts;
    for (const Setting& setting : checkpoint->settings)
      stored.settings.emplace_back(setting.key, setting.value);
  } else if (!flow.trains) {
    for (const GraphModel& model : needed.models) stored.facts.update(plan.note(model.name).facts);
  }
  return stored;
}

/// A training is its run, which may resume with other arguments.
std::string command_of(const Graph& graph, const GraphFlow& flow,
                       const std::filesystem::path& run) {
  std::string folder = weakly_canonical(absolute(run)) / "";
  if (flow.trains) return folder;
  std::vector<std::string> arguments = graph.arguments;
  std::ranges::sort(arguments);
  return fmt::format("{}\n{}\n{}\n{}\n{}", weakly_canonical(graph.file).string(), graph.preset,
                     flow.name, graph.init.from.empty() ? folder : "", fmt::join(arguments, "\n"));
}

}  // namespace

RunContext find_context(const Graph& whole, Graph& needed, const GraphFlow& flow,
                        const std::filesystem::path& run, const WeightPlan* plan, Ranks& ranks) {
  StoredRun stored = plan != nullptr ? find_stored_run(needed, flow, run, *plan) : StoredRun();
  if (ranks.grouped()) stored = unpacked(ranks.broadcast_bytes(packed(stored))).get<StoredRun>();

  std::vector<Setting> settings;
  for (const auto& [key, value] : stored.settings) settings.push_back({key, value});
  keep_stored_options(needed, settings);

  RunContext context{.command = command_of(whole, flow, run),
                     .lineage = {std::move(stored.facts), std::move(stored.trained_on)}};
  const std::set<std::string> changed = models_changed_in(needed, flow);
  for (const GraphModel& model : whole.models) {
    if (index_of(needed.models, model.name) < 0) {
      if (!model.weights.empty()) context.spare_models.push_back(model);
    } else if (!changed.contains(model.name)) {
      context.frozen_models.insert(model.name);
    }
  }
  return context;
}

void protect_inputs(Session& session) {
  ResultWriter& results = session.results();
  const Graph& graph = session.graph();
  results.protect(graph.file);

  const auto protect_options = [&](const Options& options) {
    for (const std::string& path : paths_in(options.values.str()))
      results.protect(path.substr(0, path.size() - member_of(path).size()));
  };
  const auto protect_weights = [&](const std::string& place) {
    if (place.empty() || !StoredWeights::at_hand(place)) return;
    const std::filesystem::path path = StoredWeights(place).path();
    results.protect(path);
    std::error_code no_folder;
    for (const auto& entry : std::filesystem::directory_iterator(path, no_folder)) {
      if (entry.path().extension() == ".safetensors" || entry.path().extension() == ".json")
        results.protect(entry.path());
    }
  };
  protect_weights(graph.init.from);
  for (const GraphModel& model : graph.models) {
    protect_options(model.options);
    protect_weights(model.weights);
  }
  for (const GraphFlow& flow : graph.flows) {
    for (const GraphNode& node : flow.nodes) {
      if (!node.spec->has(Effect::writes)) protect_options(node.options);
    }
  }
}

void check_fallback_data(Session& session, const BuiltFlow& flow, const WeightPlan& plan) {
  const Graph& graph = session.graph();
  if (graph.fallback_params.empty() || flow.source() == nullptr) return;
  const std::optional<Checkpoint> checkpoint = checkpoint_behind(graph, plan);
  const std::string& name = flow.declared().name;
  if (!checkpoint || !checkpoint->data.contains(name) ||
      checkpoint->data.at(name).checksum == fingerprint_of(*flow.source()).checksum)
    return;
  throw InputError(fmt::format(
      "the run's flow '{}' had other data than this command's, which names none; give its {}=... "
      "and its --preset again",
      name, graph.fallback_params.front()));
}

}  // namespace flowrun
