#include "runtime/run/run.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "core/plan/needed.h"
#include "core/report.h"
#include "core/text.h"
#include "runtime/device.h"
#include "runtime/exec/flow_run.h"
#include "runtime/ranks/replicas.h"
#include "runtime/run/benchmark.h"
#include "runtime/run/signals.h"
#include "runtime/run/step_loop.h"
#include "runtime/session.h"
#include "runtime/store/checkpoint_folder.h"
#include "runtime/store/run_lock.h"
#include "runtime/store/run_store.h"
#include "runtime/store/snapshot.h"
#include "runtime/watch/dashboard.h"
#include "runtime/weights/initial_weights.h"

namespace flowrun {
namespace {

void introduce_ranks(Session& session, const BuiltFlow& flow, const std::string& transport) {
  const int ranks = session.ranks().size();
  if (!session.ranks().grouped()) return;
  session.console().say(fmt::format("Ranks: {}, over {}", ranks, transport));
  if (flow.batch_size() >= ranks) return;
  session.warn(fmt::format("a batch of {0} has work for only {0} of the {1} ranks",
                           flow.batch_size(), ranks));
}

void introduce(Session& session, const BuiltFlow& own, const Device& device) {
  Console& console = session.console();
  const RunSettings& settings = session.settings();
  const Precision precision = own.declared().precision;
  console.say(fmt::format(
      "Device: {}; {}{} compute threads, {}", device.description,
      precision == Precision::float32 ? "" : precision_names[static_cast<int>(precision)] + "; ",
      session.threads().compute(),
      settings.serial ? "serial" : fmt::format("{} data threads", session.threads().data())));
  for (const GraphModel& model : session.graph().models) {
    if (index_of(session.graph().models, model.copy_of) >= 0) continue;
    std::int64_t count = 0;
    for (const Tensor& parameter : session.model(model.name).parameters())
      count += parameter.numel();
    console.say(fmt::format("Model {}: {}, {} parameters", model.name, model.spec->type, count));
  }
  for (const auto& [name, flow] : session.flows()) {
    if (flow->source() == nullptr) continue;
    console.say(fmt::format("Flow {}: {} items in batches of {}", name, flow->source()->size(),
                            flow->batch_size()));
  }
}

/// The trace is written last, and a mistake in its name should not come to light only then.
void check_trace_path(const std::filesystem::path& trace, const std::filesystem::path& run) {
  const std::filesystem::path folder = weakly_canonical(absolute(trace)).parent_path();
  const bool has_folder =
      is_directory(folder) || folder / "" == weakly_canonical(absolute(run)) / "";
  if (has_folder && !is_directory(trace)) return;
  throw InputError(fmt::format("--trace {} must name a file in a folder that exists",
                               printable(trace.string())));
}

/// One real step, which reaches every flow that the run will use, and then all state put back.
void rehearse(Session& session, const BuiltFlow& flow, std::int64_t step) {
  const TensorFiles before = take_snapshot(session, flow);
  const CheckpointWish wish = session.checkpoint_wish();
  session.set_mode(Session::Mode::rehearsal);
  FlowRun(session, flow, step).run_through();
  session.set_mode(Session::Mode::real);
  session.checkpoint_wish() = wish;
  restore_snapshot(session, flow, before);
}

/// Returns the step that it resumes from.
std::optional<std::int64_t> resume_or_start(Session& session, RunStore& store) {
  session.ranks().whereabouts().enter("reading the checkpoint or the weights");
  const std::optional<std::int64_t> resumed = store.resume();
  const std::string folder = printable(session.folder().string());
  if (resumed) {
    session.console().say(fmt::format("Resuming {} from step {}", folder, *resumed));
  } else {
    load_initial_weights(session, WeightUse::train);
    session.console().say("Starting a new run in " + folder);
  }
  return resumed;
}

int train(Session& session, const BuiltFlow& flow) {
  std::optional<RunStore> store;
  if (session.ranks().leads()) store.emplace(session, flow);
  const std::optional<std::int64_t> resumed =
      take_state_of_lead(session, flow, store ? resume_or_start(session, *store) : std::nullopt);
  rehearse(session, flow, resumed.value_or(0));
  if (store) {
    store->open();
    session.dashboard().open(flow.declared().name, resumed);
  }
  return StepLoop(session, flow, store ? &*store : nullptr, resumed).run();
}

/// Where a flow that does not train keeps its records. It never makes a run folder, and never
/// mixes its files with a run's.
std::filesystem::path side_folder(const Session& session, const std::filesystem::path& run,
                                  const std::string& flow) {
  if (is_run_folder(run)) return run / "flows" / flow;
  if (!session.settings().out.empty()) return run;
  if (!session.suggested_folder().empty()) return session.suggested_folder();
  return run.string() + "." + flow;
}

/// Without conditions, the first step runs every node, and so is as good as a rehearsal.
bool has_conditions(const GraphFlow& flow) {
  return std::ranges::any_of(flow.nodes, [](const GraphNode& node) {
    return !node.pruned && (node.when || node.every || !node.needs.empty());
  });
}

/// The flow applies models that the graph trains, and nothing else says where their weights are.
bool applies_the_run(const Graph& graph, const GraphFlow& flow) {
  if (flow.trains || graph.optimizers.empty() || !graph.init.from.empty()) return false;
  return !std::ranges::includes(frozen_models(graph), models_used_by(graph, flow));
}

/// `whole` is the graph with all its models and optimizers.
void load_weights_to_apply(Session& session, const std::filesystem::path& run, const Graph& whole,
                           const GraphFlow& flow) {
  const bool has_trained_models = applies_the_run(whole, flow);
  if (has_trained_models && load_trained_weights(session, run, frozen_models(whole))) return;
  load_initial_weights(session, WeightUse::apply);
  if (!has_trained_models) return;
  session.warn(fmt::format(
      "the models are untrained, since {} has no checkpoint; name a run with --out or init=",
      printable(run.string())));
}

int apply(Session& session, const BuiltFlow& flow, const std::filesystem::path& run,
          const Graph& whole) {
  session.set_folder(side_folder(session, run, flow.declared().name));
  if (session.ranks().leads()) load_weights_to_apply(session, run, whole, flow.declared());
  take_state_of_lead(session, flow, std::nullopt);
  if (has_conditions(flow.declared())) rehearse(session, flow, 0);
  if (session.writes()) session.skipped().open(session.folder(), /*keep_rows=*/false);
  return StepLoop(session, flow, nullptr, std::nullopt).run();
}

}  // namespace

const GraphFlow& choose_flow(const Graph& graph, const RunSettings& settings) {
  if (settings.flow.empty() && graph.flows.size() == 1) return graph.flows.front();
  const std::string name = settings.flow.empty() ? "train" : settings.flow;
  if (const GraphFlow* flow = graph.find_flow(name)) return *flow;
  std::vector<std::string> names;
  for (const GraphFlow& flow : graph.flows) names.push_back(flow.name);
  throw InputError(fmt::format("the graph has no flow '{}'; choose one with --flow: {}",
                               printable(name), fmt::join(names, ", ")));
}

std::filesystem::path run_folder_of(const Graph& graph, const RunSettings& settings) {
  if (!settings.out.empty()) return settings.out;
  return std::filesystem::path("runs") /
         (graph.name + (graph.preset.empty() ? "" : "-" + graph.preset));
}

bool takes_shapes_from_its_run(const Graph& graph, const RunSettings& settings) {
  const GraphFlow& flow = choose_flow(graph, settings);
  const bool began_with_init = flow.trains && !graph.init.from.empty() && !graph.init.partial;
  return (began_with_init || applies_the_run(graph, flow)) &&
         is_run_folder(run_folder_of(graph, settings)) &&
         !CheckpointFolder(run_folder_of(graph, settings)).steps().empty();
}

int run_graph(const Graph& graph, const RunSettings& settings, Ranks& ranks) {
  const GraphFlow& declared = choose_flow(graph, settings);
  const Graph needed = with_only_needed(graph, declared);
  const Device device = select_device(settings.device, ranks.place());
  choose_kernels(settings, device.torch, declared.trains);
  const std::string transport = ranks.connect(device.torch);
  const std::filesystem::path run = run_folder_of(graph, settings);

  if (!settings.trace.empty() && ranks.leads()) check_trace_path(settings.trace, run);

  // Outlives the session, whose background lane may still be writing when a failure unwinds.
  std::optional<RunLock> lock;
  Session session(needed, settings, device.torch, ranks);
  const BuiltFlow& flow = session.flow(declared.name);
  const bool benchmark = settings.benchmark != BenchmarkPart::none;
  if (declared.trains && !benchmark && ranks.leads()) lock.emplace(run);
  introduce(session, flow, device);
  introduce_ranks(session, flow, transport);
  check_ranks_agree(session, flow);
  if (benchmark) {
    if (ranks.leads())
      load_initial_weights(session, declared.trains ? WeightUse::train : WeightUse::apply);
    take_state_of_lead(session, flow, std::nullopt);
    run_benchmark(session, flow);
    return stop_signal() == 0 ? 0 : 128 + stop_signal();
  }
  if (!declared.trains) return apply(session, flow, run, graph);

  if (lock && !lock->held())
    session.warn(
        "this file system has no locks, so a second process in the run folder would go unnoticed");
  session.set_folder(run);
  return train(session, flow);
}

}  // namespace flowrun
