#include "runtime/run/step_loop.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "core/text.h"
#include "runtime/dashboard/dashboard.h"
#include "runtime/errors.h"
#include "runtime/exec/evaluate.h"
#include "runtime/exec/session.h"
#include "runtime/files.h"
#include "runtime/host/signals.h"
#include "runtime/ranks/activity.h"
#include "runtime/state/replicas.h"
#include "runtime/state/snapshot.h"

namespace flowrun {

namespace {

int signal_of_any_rank(Ranks& ranks) {
  if (!ranks.grouped()) return stop_signal();
  for (const nlohmann::json& signal : ranks.all_gather(stop_signal())) {
    if (signal != 0) return signal;
  }
  return 0;
}

}  // namespace

StepLoop::StepLoop(Session& session, const BuiltFlow& flow, RunStore* store,
                   std::optional<std::int64_t> resumed)
    : session_(&session),
      built_(&flow),
      store_(store),
      resumed_(resumed.has_value()),
      first_step_(resumed.value_or(0)),
      flow_(session, flow, resumed.value_or(0)),
      progress_(session, flow_.steps_done(), flow_.pass().steps),
      device_metrics_(session.device()),
      closed_step_(first_step_),
      closed_bad_items_(flow_.bad_items().size()),
      closed_skipped_rows_(session.skipped().rows()) {}

int StepLoop::run() {
  session_->profile().begin(/*trace=*/!session_->settings().trace.empty());
  session_->set_run_step(flow_.steps_done());
  if (!resumed_) flow_.start();
  // A resumed run has closed its last step already.
  for (bool last = resumed_ ? must_stop() : close_step(); !last; last = close_step()) take_step();
  const TimedRun run = timed_run();
  session_->ranks().activity().enter("writing the last checkpoint and the report");
  session_->background().wait_for_all();
  report_time(run);
  ending_.report = session_->dashboard().close(
      status(flow_.ended() ? RunStatus::State::finished : RunStatus::State::paused));
  ending_.seconds = run.seconds;
  ending_.store = store_;
  say_ending(flow_, ending_);
  return ending_.signal == 0 ? 0 : 128 + ending_.signal;
}

void StepLoop::take_step() {
  const Instant began = now();
  device_metrics_.begin_step();
  fetch_batch();
  prepare_evaluations();
  // An evaluation reads its data in the middle of a step, when the state is that of no step. By
  // then the other ranks' accumulated gradients are out of reach.
  std::optional<TensorFiles> snapshot;
  const auto is_due = [&](const GraphNode& node) { return evaluates_within(node, 1); };
  if (store_ != nullptr && closed_step_ > 0 && !ranks_hold_gradients() &&
      std::ranges::any_of(built_->declared().nodes, is_due))
    snapshot = take_snapshot(*session_, *built_);
  session_->set_run_step(flow_.steps_done() + 1);
  try {
    flow_.step();
  } catch (...) {
    if (snapshot && !is_troubled()) save_after_failure(std::move(snapshot));
    throw;
  }
  step_seconds_ += seconds_between(began, now());
  ++timed_steps_;
  device_metrics_.end_step();
}

void StepLoop::fetch_batch() {
  try {
    wait_seconds_ += flow_.fetch();
  } catch (const std::exception& error) {
    // Only the data's own faults are raised on all ranks alike.
    const bool of_data = dynamic_cast<const NodeError*>(&error) != nullptr ||
                         dynamic_cast<const InputError*>(&error) != nullptr;
    if (flow_.pass().training && closed_step_ > 0 && (of_data || !ranks_hold_gradients()))
      save_after_failure(std::nullopt);
    throw;
  }
}

void StepLoop::save_after_failure(std::optional<TensorFiles> snapshot) {
  session_->checkpoint_request().best = false;
  save_closed_steps(std::move(snapshot));
  session_->background().wait_for_all();
}

bool StepLoop::ranks_hold_gradients() const {
  return session_->ranks().size() > 1 &&
         std::ranges::any_of(session_->optimizers(),
                             [](const auto& optimizer) { return optimizer->pending_steps() > 0; });
}

bool StepLoop::is_troubled() const {
  return std::ranges::any_of(session_->optimizers(), [](const auto& optimizer) {
    return optimizer->consecutive_skips() > 0;
  });
}

void StepLoop::prepare_evaluations() {
  constexpr std::int64_t steps_ahead = 3;
  for (const BuiltNode& node : built_->nodes()) {
    if (evaluates_within(node.declared(), steps_ahead)) node.behaviour()->get_ready();
  }
}

bool StepLoop::evaluates_within(const GraphNode& node, std::int64_t steps) const {
  if (node.pruned || node.spec->outputs_from != Outputs::of_flow) return false;
  const Frame frame(flow_.pass(), flow_.steps_done());
  if (!node.every) return !node.when || evaluate(*node.when, frame, Random(0)).truth();
  const double interval = std::ceil(evaluate(node.every->interval, frame, Random(0)).number());
  const int optimizer = node.every->optimizer;
  const std::int64_t done = optimizer < 0 ? frame.step() : session_->optimizer(optimizer).updates();
  const std::optional<std::int64_t> last = flow_.pass().steps;
  return interval - std::fmod(static_cast<double>(done), interval) <= static_cast<double>(steps) ||
         (last && *last <= frame.step() + steps);
}

void StepLoop::save_closed_steps(std::optional<TensorFiles> snapshot) {
  if (!snapshot && ranks_hold_gradients()) {
    const TensorFiles gathered = gather_own_states(*session_);
    if (store_ != nullptr) snapshot = take_snapshot(*session_, *built_);
    for (const auto& [file, tensors] : gathered) {
      for (const auto& [name, tensor] : tensors) snapshot.value()[file][name] = tensor;
    }
  }
  if (store_ == nullptr) return;
  std::vector<std::string> bad_items = flow_.bad_items();
  bad_items.resize(closed_bad_items_);
  store_->save({built_->epochs().position_of(closed_step_), std::move(bad_items),
                static_cast<std::int64_t>(closed_skipped_rows_)},
               std::move(snapshot));
}

bool StepLoop::must_stop() {
  if (flow_.ended()) return true;
  // A signal ends the pipe, and what came before it is still written.
  if (built_->reads_pipe()) return false;
  ending_.signal = signal_of_any_rank(session_->ranks());
  const std::optional<std::int64_t> stop_at = session_->settings().stop_at;
  return ending_.signal != 0 || (stop_at && flow_.steps_done() >= *stop_at);
}

bool StepLoop::close_step() {
  if (Ranks& ranks = session_->ranks(); ranks.grouped())
    ranks.activity().enter(fmt::format("logging and saving after step {}", flow_.steps_done()));
  closed_step_ = flow_.steps_done();
  closed_bad_items_ = flow_.bad_items().size();
  closed_skipped_rows_ = session_->skipped().rows();
  const bool last = must_stop();
  if (last) {
    session_->console().hold();
    ending_.outputs = flow_.finish();
    ending_.last_words = session_->console().take_held();
  }
  write_metrics();
  if (flow_.pass().training) save_if_due(last);
  if (!last) update_dashboard();
  session_->background().throw_if_failed();
  return last;
}

void StepLoop::save_if_due(bool last) {
  constexpr std::int64_t steps_between_replica_checks = 1000;
  // While updates are being skipped, a routine save waits, lest it push out the good checkpoints.
  CheckpointRequest& request = session_->checkpoint_request();
  const bool due = last || request.best || (request.due && !is_troubled());
  const std::int64_t step = flow_.steps_done();
  if (due || (step > 0 && step % steps_between_replica_checks == 0))
    check_replicas(*session_, *built_, step);
  if (!due) return;
  // Nothing changes the state after the last step, so what lies in main memory needs no copy.
  const bool in_place = last && session_->device().is_cpu() && !ranks_hold_gradients();
  save_closed_steps(in_place ? std::optional(live_tensors(*session_, *built_)) : std::nullopt);
  request.due = request.best = false;
}

void StepLoop::write_metrics() {
  Metrics metrics = session_->take_metrics();
  const std::int64_t step = flow_.steps_done();
  if (!metrics.empty() && session_->skipped().rows() > 0) {
    metrics.emplace_back("data/skipped", static_cast<double>(session_->skipped().rows()));
  }
  progress_.update(step, metrics);
  if (metrics.empty() || !session_->writes()) return;
  if (timed_steps_ > 0) {
    metrics.emplace_back("time/step_s", step_seconds_ / static_cast<double>(timed_steps_));
    metrics.emplace_back("time/data_wait_share", wait_seconds_ / step_seconds_);
  }
  device_metrics_.take(metrics);
  timed_steps_ = 0;
  step_seconds_ = wait_seconds_ = 0;
  session_->in_background(flow_.pass().flow->name, "(metrics)",
                          [session = session_, step, metrics = std::move(metrics)] {
                            std::filesystem::create_directories(session->folder());
                            append_metrics(session->folder() / metrics_file_name, step, metrics);
                            session->dashboard().show(step, metrics);
                          });
}

void StepLoop::update_dashboard() {
  session_->dashboard().update(status(RunStatus::State::running), [this] {
    const TimedRun run = timed_run();
    return run.steps == 0 ? "" : timings_json(session_->profile(), run);
  });
}

RunStatus StepLoop::status(RunStatus::State state) const {
  return {.state = state,
          .step = flow_.steps_done(),
          .steps = flow_.pass().steps,
          .skipped_files = session_->skipped().rows(),
          .best = store_ != nullptr ? store_->best() : std::nullopt};
}

TimedRun StepLoop::timed_run() const {
  return {flow_.pass().flow, flow_.steps_done() - first_step_,
          seconds_between(session_->profile().began(), now()),
          session_->settings().serial ? 0 : session_->threads().data()};
}

void StepLoop::report_time(const TimedRun& run) {
  const Profile& profile = session_->profile();
  const RunSettings& settings = session_->settings();
  if (!settings.trace.empty() && session_->writes()) {
    session_->results().write(settings.trace, trace_json(profile));
    session_->note_output(settings.trace);
    if (profile.dropped_events())
      session_->warn("the trace holds only the run's first million events");
  }
  if (run.steps == 0) return;
  if (store_ != nullptr)
    replace_file(session_->folder() / "timings.json", timings_json(profile, run));
  session_->console().say("\n" + time_table(profile, run) + "\n");
}

}  // namespace flowrun
