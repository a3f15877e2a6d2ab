#include "runtime/run/inspect.h"

#include <fmt/format.h>

#include <limits>

#include "core/report.h"
#include "core/text.h"
#include "runtime/exec/flow_run.h"
#include "runtime/exec/inspector.h"
#include "runtime/exec/progress.h"
#include "runtime/exec/session.h"
#include "runtime/host/signals.h"
#include "runtime/safetensors.h"
#include "runtime/state/run_store.h"

namespace flowrun {
namespace {

void check_inspection_file(const std::filesystem::path& file, Session& session) {
  if (file.extension() != ".safetensors" || !is_directory(absolute(file).parent_path())) {
    throw InputError(fmt::format("--save {} must name a .safetensors file in a folder that exists",
                                 printable(file.string())));
  }
  session.results().check(file);
}

/// Gives the session the state that lies nearest before the step, and returns its steps done.
std::int64_t load_nearest_state(Session& session, BuiltFlow& flow, const WeightPlan& plan) {
  if (!flow.declared().trains) {
    plan.load(session);
    flow.follow_files(session);
    return 0;
  }
  const std::int64_t step =
      session.settings().inspect_at.value_or(std::numeric_limits<std::int64_t>::max());
  std::optional<DataProgress> progress = RunStore(session, flow, plan).go_back_to(step - 1);
  if (!progress) return 0;
  if (progress->position.step >= step) {
    throw InputError(fmt::format("--at {} must lie after the checkpoint, which has taken {} steps",
                                 step, progress->position.step));
  }
  flow.resume(progress->position, std::move(progress->bad_items));
  session.console().say(fmt::format("Loaded the checkpoint of step {}", progress->position.step));
  return progress->position.step;
}

void take_next_step(Session& session, FlowRun& flow) {
  session.set_run_step(flow.steps_done() + 1);
  flow.fetch();
  flow.step();
}

/// Stops early at a signal.
void run_up_to(std::int64_t step, Session& session, FlowRun& flow) {
  const auto refuse = [&](std::int64_t last) {
    throw InputError(fmt::format("--at {}: the flow ends at step {}", step, last));
  };
  if (const std::optional<std::int64_t> steps = flow.pass().steps; steps && step > *steps)
    refuse(*steps);
  if (flow.steps_done() == 0) flow.start();
  for (Progress progress(session, flow.steps_done(), step); stop_signal() == 0;) {
    if (flow.ended()) refuse(flow.steps_done());
    if (flow.steps_done() + 1 == step) return;
    take_next_step(session, flow);
    progress.update(flow.steps_done(), {});
  }
}

}  // namespace

int inspect(Session& session, BuiltFlow& flow, const WeightPlan& plan,
            const std::filesystem::path& run) {
  const RunSettings& settings = session.settings();
  Inspector inspector(session, flow.declared());
  if (!settings.inspect_into.empty()) check_inspection_file(settings.inspect_into, session);
  session.set_folder(run);
  session.set_mode(Session::Mode::dry);
  FlowRun steps(session, flow, load_nearest_state(session, flow, plan));
  if (settings.inspect_at) {
    run_up_to(*settings.inspect_at, session, steps);
    if (stop_signal() != 0) return 128 + stop_signal();
  } else {
    session.set_mode(Session::Mode::rehearsal);
  }

  Console& console = session.console();
  console.say(fmt::format("\nStep {}{}:", steps.steps_done() + 1,
                          settings.inspect_at ? "" : ", with all schedules taken as due"));
  inspector.begin();
  std::exception_ptr failure;
  try {
    take_next_step(session, steps);
  } catch (...) {
    failure = std::current_exception();  // What came before it is what the user wants to see.
  }
  if (const std::string text = inspector.text(); !text.empty()) console.say(text);
  if (const TensorMap tensors = inspector.tensors(); !tensors.empty()) {
    session.results().write(settings.inspect_into, encode_safetensors(tensors));
    console.say("Wrote " + printable(settings.inspect_into.string()));
  }
  if (failure) std::rethrow_exception(failure);
  if (const std::vector<std::string> unseen = inspector.unseen(); !unseen.empty()) {
    throw InputError(printable(fmt::format(
        "{} gave no output in this step: a node may have been skipped or have no outputs, and a "
        "layer may be unused or fused into its neighbour",
        listed(unseen))));
  }
  return 0;
}

}  // namespace flowrun
