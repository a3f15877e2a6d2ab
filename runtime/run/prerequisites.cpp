#include "runtime/run/prerequisites.h"

#include <fmt/format.h>

#include <algorithm>
#include <iostream>
#include <thread>

#include "core/plan/needed.h"
#include "core/plan/weights.h"
#include "core/read/arguments.h"
#include "core/text.h"
#include "runtime/files.h"
#include "runtime/host/profile.h"
#include "runtime/host/signals.h"
#include "runtime/key_changes.h"
#include "runtime/run/open_graph.h"
#include "runtime/run/run.h"
#include "runtime/store/changes.h"
#include "runtime/store/checkpoint_folder.h"
#include "runtime/store/run_lock.h"

namespace flowrun {
namespace {

constexpr std::string_view finished_marker = "finished";

Graph open_prerequisite(const GraphModel& model, const Prerequisite& run) {
  const std::string about =
      fmt::format("{}: trained_by of model '{}'", model.where.str(), model.name);
  LoadResult loaded =
      open_graph({.file = run.graph, .overrides = run.overrides, .preset = run.preset});
  if (!loaded.ok()) {
    std::string message = about + " does not load:";
    for (const Diagnostic& diagnostic : loaded.diagnostics) message += "\n" + diagnostic.str();
    throw InputError(message);
  }
  if (!choose_flow(loaded.graph, {}).trains)
    throw InputError(about + " names a graph that trains nothing");
  for (const GraphModel& inner : loaded.graph.models) {
    if (inner.trained_by && inner.weights.empty())
      throw InputError(about + " names a graph that has a trained_by of its own; run that first");
  }
  return std::move(loaded.graph);
}

/// How the run that is asked for differs from the finished one in the folder, a line for each.
std::string changes_of_prerequisite(const GraphModel& model, const Prerequisite& run,
                                    const std::filesystem::path& folder) {
  const std::optional<Checkpoint> stored = CheckpointFolder(folder).newest_manifest();
  if (!stored) return {};
  Graph graph = open_prerequisite(model, run);
  keep_stored_options(graph, stored->settings);
  const std::string length = "flow." + stored->flow;
  std::string lines;
  for (const Change& change : setting_changes(stored->settings, graph, stored->flow)) {
    if (!change.harmless || change.key == length + ".steps" || change.key == length + ".until")
      lines += "\n  " + change.what;
  }
  return lines;
}

/// Whether there is anything to train. A run that has begun with the model keeps it unless told.
bool is_due(const GraphModel& model, const Prerequisite& run, const std::filesystem::path& outer,
            const std::filesystem::path& folder, const RunSettings& settings) {
  if (!exists(folder / finished_marker)) return true;
  const std::string changes = changes_of_prerequisite(model, run, folder);
  if (changes.empty() || settings.accept_changes || CheckpointFolder(outer).steps().empty())
    return !changes.empty();
  throw InputError(fmt::format(
      "{} holds a run whose model '{}' had another trained_by:{}\nUndo the changes, add "
      "--accept-changes to resume with them, or start a new run with another --out",
      printable(outer.string()), model.name, changes));
}

int train_prerequisite(const GraphModel& model, const Prerequisite& run,
                       const std::filesystem::path& folder, const RunSettings& outer) {
  const Graph graph = open_prerequisite(model, run);
  std::cout << fmt::format("The model '{}' has no weights, so {} trains it first.\n", model.name,
                           printable(run.graph))
            << std::flush;
  const int status = run_graph(graph, {.out = folder,
                                       .device = outer.device,
                                       .threads = outer.threads,
                                       .data_threads = outer.data_threads,
                                       .serial = outer.serial,
                                       .accept_changes = outer.accept_changes,
                                       .overwrite = outer.overwrite,
                                       .deterministic = outer.deterministic,
                                       .tf32 = outer.tf32});
  if (status == 0) write_file(folder / finished_marker, "");
  std::cout << '\n';
  return status;
}

int wait_for_lead(const GraphModel& model, const std::filesystem::path& folder, double seconds) {
  for (const Instant began = now(); !exists(folder / finished_marker);) {
    if (stop_signal() != 0) return 128 + stop_signal();
    if (seconds_between(began, now()) > seconds) {
      throw std::runtime_error(fmt::format(
          "rank 0 did not finish training the model '{}' in {} within {:g} s; give it weights, or "
          "raise --rank-timeout",
          model.name, printable(folder.string()), seconds));
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
  }
  return 0;
}

}  // namespace

Prerequisites train_prerequisites(const Graph& graph, const RunSettings& settings, bool lead) {
  const GraphFlow& flow = choose_flow(graph, settings);
  if (!flow.trains || settings.benchmark != BenchmarkPart::none) return {};
  const std::set<std::string> used = models_used_by(graph, flow);
  const std::filesystem::path run = run_folder_of(graph, settings);
  Prerequisites done;
  for (const GraphModel& model : graph.models) {
    if (!model.trained_by || !model.weights.empty() || !used.contains(model.name) ||
        (!graph.init.partial &&
         origin_of_weights(model, graph, {}).kind == WeightOrigin::Kind::init))
      continue;
    const std::filesystem::path folder = run / "models" / model.name;
    if (!settings.inspect.empty()) {
      if (!exists(folder / finished_marker)) {
        throw InputError(fmt::format(
            "--inspect trains nothing, and the model '{}' is not trained yet; give it weights, or "
            "first run the command with --stop-at 0",
            model.name));
      }
    } else if (!lead) {
      done.status = wait_for_lead(model, folder, settings.rank_timeout);
    } else if (is_due(model, *model.trained_by, run, folder, settings)) {
      const RunLock lock(run);
      remove(folder / finished_marker);
      done.status = train_prerequisite(model, *model.trained_by, folder, settings);
    }
    if (done.status != 0) break;
    done.overrides.push_back(
        fmt::format("model.{}.weights={}", model.name, escaped(folder.string()).str()));
  }
  return done;
}

}  // namespace flowrun
