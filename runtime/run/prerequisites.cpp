#include "runtime/run/prerequisites.h"

#include <fmt/format.h>

#include <algorithm>
#include <iostream>
#include <thread>

#include "core/plan/needed.h"
#include "core/read/arguments.h"
#include "core/text.h"
#include "runtime/extend/open_graph.h"
#include "runtime/files.h"
#include "runtime/profile.h"
#include "runtime/run/run.h"
#include "runtime/run/signals.h"
#include "runtime/store/run_lock.h"

namespace flowrun {
namespace {

constexpr std::string_view finished_marker = "finished";

bool init_gives(const GraphInit& init, const std::string& model) {
  const auto is_it = [&](const auto& pair) { return pair.first == model; };
  return !init.from.empty() && !init.partial &&
         (init.models.empty() || std::ranges::any_of(init.models, is_it));
}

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
        init_gives(graph.init, model.name))
      continue;
    const std::filesystem::path folder = run / "models" / model.name;
    if (!lead) {
      done.status = wait_for_lead(model, folder, settings.rank_timeout);
    } else if (!exists(folder / finished_marker)) {
      const RunLock lock(run);
      done.status = train_prerequisite(model, *model.trained_by, folder, settings);
    }
    if (done.status != 0) break;
    done.overrides.push_back(
        fmt::format("model.{}.weights={}", model.name, escaped(folder.string()).str()));
  }
  return done;
}

}  // namespace flowrun
