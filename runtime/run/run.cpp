#include "runtime/run/run.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "core/plan/needed.h"
#include "core/report.h"
#include "core/text.h"
#include "runtime/dashboard/dashboard.h"
#include "runtime/errors.h"
#include "runtime/exec/flow_run.h"
#include "runtime/exec/session.h"
#include "runtime/host/device.h"
#include "runtime/host/signals.h"
#include "runtime/ranks/activity.h"
#include "runtime/run/benchmark.h"
#include "runtime/run/context.h"
#include "runtime/run/inspect.h"
#include "runtime/run/step_loop.h"
#include "runtime/state/replicas.h"
#include "runtime/state/run_store.h"
#include "runtime/state/snapshot.h"
#include "runtime/state/weight_plan.h"
#include "runtime/store/checkpoint_folder.h"
#include "runtime/store/run_lock.h"
#include "runtime/values/draw_op.h"

namespace flowrun {
namespace {

void introduce_ranks(Session& session, const BuiltFlow& flow, const std::string& transport) {
  const int ranks = session.ranks().size();
  if (!session.ranks().grouped()) return;
  session.console().say(fmt::format("Ranks: {}, over {}", ranks, transport));
  if (flow.batch_size() >= ranks || dynamic_cast<const FileSource*>(flow.source()) != nullptr)
    return;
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
    if (flow->source() == nullptr || flow->reads_pipe()) continue;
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
  check_draws(session.device());
  const TensorFiles before = take_snapshot(session, flow);
  session.set_mode(Session::Mode::rehearsal);
  FlowRun(session, flow, step).run_through();
  session.set_mode(Session::Mode::real);
  restore_snapshot(session, flow, before);
}

void check_made_with(Session& session, const WeightPlan& plan) {
  for (const std::string& model : session.frozen_models())
    session.provenance().check_weights(model, plan.note(model).facts[made_with_fact]);
}

/// Returns how far the run had come, if it resumes.
std::optional<DataProgress> resume_or_start(Session& session, RunStore& store) {
  session.ranks().activity().enter("reading the checkpoint or the weights");
  std::optional<DataProgress> resumed = store.resume_or_start();
  const std::string folder = printable(session.folder().string());
  std::string line = "Starting a new run in " + folder;
  if (resumed) line = fmt::format("Resuming {} from step {}", folder, resumed->position.step);
  if (const std::optional<Parent>& parent = store.branches_from())
    line = fmt::format("Branching {} from {}", folder, printable(parent->checkpoint));
  session.console().say(line);
  return resumed;
}

/// `plan` is null on all ranks but the first.
int train(Session& session, BuiltFlow& flow, const WeightPlan* plan) {
  std::optional<RunStore> store;
  std::optional<DataProgress> progress;
  if (plan != nullptr) {
    progress = resume_or_start(session, store.emplace(session, flow, *plan));
    check_made_with(session, *plan);
  }
  const std::optional<std::int64_t> resumed = broadcast_state(
      session, flow, progress ? std::optional(progress->position.step) : std::nullopt);
  if (resumed) {
    const std::string own = packed(progress.value_or(DataProgress{}));
    auto of_root = unpacked(session.ranks().broadcast_bytes(own)).get<DataProgress>();
    flow.resume(of_root.position, std::move(of_root.bad_items));
  }

  rehearse(session, flow, resumed.value_or(0));
  if (store) {
    store->open();
    session.dashboard().open(session.folder(), flow.declared().name, resumed, store->best());
  }
  return StepLoop(session, flow, store ? &*store : nullptr, resumed).run();
}

int train_in_folder(Session& session, BuiltFlow& flow, const WeightPlan& plan,
                    const RunLock& lock) {
  if (!lock.held()) {
    session.warn(
        "this file system has no locks, so a second process in the run folder would go unnoticed");
  }
  session.set_folder(lock.path());
  session.console().set_filter([&lock](std::string_view text) { return lock.shown(text); });
  try {
    return train(session, flow, &plan);
  } catch (const std::exception& error) {
    const std::string message = plain_message(error);
    if (lock.shown(message) == message) throw;
    throw NodeError(lock.shown(message), exit_status_of(error) == 2);
  }
}

/// Where a flow that does not train keeps its records. It never makes a run folder, and never
/// mixes its files with a run's.
std::filesystem::path side_folder(const Session& session, const std::filesystem::path& run,
                                  const std::string& flow) {
  if (is_run_folder(run)) return run / "flows" / flow;
  if (!session.settings().out.empty()) return run;
  if (!session.output_folder().empty()) return session.output_folder();
  return run.string() + "." + flow;
}

/// Without conditions, the first step runs every node, and so is as good as a rehearsal.
bool has_conditions(const GraphFlow& flow) {
  return std::ranges::any_of(flow.nodes, [](const GraphNode& node) {
    return !node.pruned && (node.when || node.every || !node.needs.empty());
  });
}

int apply(Session& session, BuiltFlow& flow, const std::filesystem::path& run,
          const WeightPlan* plan) {
  session.set_folder(side_folder(session, run, flow.declared().name));
  if (plan != nullptr) {
    check_fallback_data(session, flow, *plan);
    plan->load(session);
    check_made_with(session, *plan);
  }
  broadcast_state(session, flow, std::nullopt);
  flow.follow_files(session);
  if (flow.finished_files() > 0) {
    session.console().say(fmt::format("Going on: this command has done {} of the {} files before",
                                      flow.finished_files(), flow.source()->files()));
  }
  if (has_conditions(flow.declared())) rehearse(session, flow, 0);
  if (session.writes()) session.skipped().open(session.folder(), /*rows_to_keep=*/0);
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

int run_graph(const Graph& graph, const RunSettings& settings, Ranks& ranks) {
  const GraphFlow& declared = choose_flow(graph, settings);
  Graph needed = with_only_needed(graph, declared);
  const Device device = select_device(settings.device, ranks.place());
  choose_kernels(settings, device.torch, declared.trains);
  const std::string transport = ranks.connect(device.torch);
  const std::filesystem::path run = run_folder_of(graph, settings);
  const bool benchmark = settings.benchmark != BenchmarkPart::none;

  const auto plan =
      ranks.is_root() ? std::make_unique<WeightPlan>(graph, needed, declared, run) : nullptr;
  const bool inspects = !settings.inspect.empty();
  const bool resumes =
      declared.trains && (!settings.from.empty() || !CheckpointFolder(run).steps().empty());
  if (plan && !benchmark && !resumes) plan->expect_trained();
  RunContext context = find_context(graph, needed, declared, run, plan.get(), ranks);

  // Outlives the session, whose background lane may still be writing when a failure unwinds.
  std::optional<RunLock> lock;
  Session session(needed, settings, device.torch, ranks, std::move(context));
  if (ranks.is_root()) protect_inputs(session);
  if (!settings.trace.empty() && ranks.is_root()) {
    check_trace_path(settings.trace, run);
    session.results().check(settings.trace);
  }
  BuiltFlow& flow = session.flow(declared.name);
  if (flow.lacks_data()) {
    throw InputError(fmt::format(
        "flow '{}' has no data: a single recording leaves none to hold out", declared.name));
  }
  if (declared.trains && !benchmark && !inspects && ranks.is_root()) lock.emplace(run);

  if (inspects) return inspect(session, flow, *plan, run);
  introduce(session, flow, device);
  introduce_ranks(session, flow, transport);
  check_ranks_agree(session, flow);
  if (benchmark) {
    if (plan) plan->load(session);
    broadcast_state(session, flow, std::nullopt);
    run_benchmark(session, flow);
    return stop_signal() == 0 ? 0 : 128 + stop_signal();
  }
  if (!declared.trains) return apply(session, flow, run, plan.get());
  if (lock) return train_in_folder(session, flow, *plan, *lock);
  session.set_folder(run);
  return train(session, flow, nullptr);
}

}  // namespace flowrun
