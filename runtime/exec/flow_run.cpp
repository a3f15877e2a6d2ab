#include "runtime/exec/flow_run.h"

#include <fmt/format.h>

#include <cmath>

#include "core/text.h"
#include "runtime/batch_share.h"
#include "runtime/digest.h"
#include "runtime/errors.h"
#include "runtime/exec/batch_parts.h"
#include "runtime/exec/evaluate.h"
#include "runtime/exec/non_finite.h"
#include "runtime/exec/out_of_memory.h"
#include "runtime/exec/session.h"

namespace flowrun {
namespace {

constexpr std::size_t bad_items_to_name = 10;

std::optional<std::int64_t> planned_steps(const Pass& pass) {
  const GraphFlow& flow = *pass.flow;
  if (!flow.steps) return flow.until ? std::nullopt : std::optional(pass.epoch_steps);
  const double steps = evaluate(*flow.steps, Frame(pass, 0), Random(0)).number();
  if (!(steps >= 0 && steps < 0x1p53)) {
    throw InputError(
        fmt::format("{}: flow '{}' cannot take {} steps", flow.where.str(), flow.name, steps));
  }
  return static_cast<std::int64_t>(std::ceil(steps));
}

}  // namespace

FlowRun::FlowRun(Session& session, const BuiltFlow& flow, std::int64_t first_step)
    : FlowRun(session, flow, first_step, /*evaluation=*/false, {}) {}

FlowRun::FlowRun(Session& session, const BuiltFlow& flow, ModelAliases aliases)
    : FlowRun(session, flow, 0, /*evaluation=*/true, std::move(aliases)) {}

FlowRun::FlowRun(Session& session, const BuiltFlow& flow, std::int64_t first_step, bool evaluation,
                 ModelAliases aliases)
    : flow_(&flow),
      pass_{
          .session = &session,
          .flow = &flow.declared(),
          .epoch_steps = flow.epochs().steps(),
          .epoch_of = [&flow](std::int64_t step) { return flow.epochs().position_of(step).epoch; },
          .training = flow.declared().trains && !evaluation,
          .evaluation = evaluation,
          .ranks_work_apart = flow.ranks_work_apart(),
          .aliases = std::move(aliases)},
      serial_(session.settings().serial),
      steps_done_(first_step),
      any_item_done_(flow.finished_files() > 0 || flow.ranks_work_apart()),
      bad_items_(flow.earlier_bad_items()),
      step_lane_(step_nodes(), serial_) {
  pass_.bad_items.insert(bad_items_.begin(), bad_items_.end());
  if (!flow.reads_pipe()) pass_.steps = planned_steps(pass_);
}

std::span<const BuiltNode> FlowRun::step_nodes() const {
  return std::span(flow_->nodes()).subspan(flow_->declared().batch + 1);
}

void FlowRun::start() {
  Frame frame(pass_, 0);
  for (const BuiltNode& node : step_nodes()) node.start(frame);
}

void FlowRun::begin_batches() {
  if (data_lane_ || flow_->source() == nullptr || flow_->lacks_data()) return;
  // A rehearsal needs one batch, so it prepares none ahead.
  data_lane_.emplace(*flow_, pass_, steps_done_,
                     serial_ || pass_.session->rehearsing() || flow_->reads_pipe());
}

double FlowRun::fetch() {
  frame_.reset();
  if (flow_->source() == nullptr) return 0;
  begin_batches();
  const Instant began = now();
  flow_->nodes()[pass_.flow->batch].report_activity(*pass_.session, steps_done_);
  batch_ = data_lane_->take();
  batch_.outputs = batch_.upload.take();
  if (pass_.session->ranks().grouped()) shard_batch(batch_, *flow_, pass_, steps_done_);
  const double waited = seconds_between(began, now());
  pass_.session->profile().add_stall(flow_->nodes()[pass_.flow->batch].account(), began,
                                     steps_done_);
  for (const std::string& warning : batch_.warnings) pass_.session->warn(warning);
  record_bad_items();
  if (batch_.error) std::rethrow_exception(batch_.error);
  pipe_ended_ = flow_->reads_pipe() && batch_.piece.last();
  drop_piece_after_gap();
  check_enough_is_usable(steps_done_ + 1);
  return waited;
}

void FlowRun::drop_piece_after_gap() {
  const bool follows = batch_.piece.first() || batch_.piece.index == next_piece_;
  if (!follows) batch_.sources.clear();
  next_piece_ = batch_.sources.empty() || batch_.piece.last() ? 0 : batch_.piece.index + 1;
}

void FlowRun::check_enough_is_usable(std::int64_t steps_with_this) const {
  const Source& source = *flow_->source();
  const std::size_t bad = pass_.bad_items.size();
  const bool last_chance = pass_.training || (!any_item_done_ && flow_ends(pass_, steps_with_this));
  const bool all_bad = std::cmp_greater_equal(bad, source.files());
  if ((batch_.sources.empty() || pass_.ranks_work_apart) && all_bad) {
    stop_for_bad_items(fmt::format("none of its {} files is usable", source.files()));
  }
  if (too_many_bad(source, bad)) {
    stop_for_bad_items(fmt::format(
        "{} of its {} files are bad, more than the share of {} that {}.{}.max_bad_share allows",
        bad, source.files(), source.bad_share_limit(), pass_.flow->name,
        pass_.flow->nodes[0].name));
  }
  if (batch_.sources.empty() && last_chance) {
    stop_for_bad_items(fmt::format("no usable file turned up among the {} it tried", bad));
  }
}

void FlowRun::record_bad_items() {
  Session& session = *pass_.session;
  for (const BadItemRecord& bad : batch_.bad_items) {
    const std::string digest = digest_of(flow_->source()->name_of(bad.source));
    if (!pass_.bad_items.insert(digest).second) continue;
    bad_items_.push_back(digest);
    if (first_bad_items_.size() < bad_items_to_name) first_bad_items_.push_back(bad);
    if (!session.writes() || !session.skipped().add(bad.source, bad.reason)) continue;
    if (pass_.bad_items.size() <= bad_items_to_name) {
      session.warn(fmt::format("skipped {}: {}", printable(bad.source), printable(bad.reason)));
    } else {
      session.warn("further bad files are named only in skipped.csv");
    }
  }
}

void FlowRun::stop_for_bad_items(const std::string& why) const {
  std::string message = fmt::format("flow '{}' cannot go on: {}", pass_.flow->name, why);
  for (const BadItemRecord& bad : first_bad_items_) {
    message += fmt::format("\n  {}: {}", printable(bad.source), printable(bad.reason));
  }
  throw InputError(message);
}

bool FlowRun::skip_oversized_item() {
  if (pass_.training || pass_.evaluation || pass_.session->ranks().grouped() ||
      batch_.sources.size() != 1 || !batch_.piece.whole() || flow_->source()->files() == 1)
    return false;
  batch_.bad_items = {{.source = batch_.sources[0], .reason = oversized_item_reason}};
  batch_.sources.clear();
  frame_.reset();
  record_bad_items();
  check_enough_is_usable(steps_done_);
  return true;
}

void FlowRun::step() {
  Session& session = *pass_.session;
  Frame& frame = frame_.emplace(pass_, steps_done_++);
  if (flow_->source() != nullptr) {
    if (batch_.sources.empty()) return;
    frame.set(pass_.flow->batch, batch_.outputs, /*ran=*/true);
    frame.sources = batch_.sources;
    frame.share = batch_.share;
    frame.piece = batch_.piece;
    // No wire reads it here, but the search for a skipped update's cause will.
    if (const auto& origin = batch_.non_finite)
      frame.set(origin->node, origin->outputs, /*ran=*/true);
  } else if (session.ranks().grouped()) {
    frame.share = BatchShare(session.ranks(), {0});
  }
  for (const auto& optimizer : session.optimizers()) {
    frame.updates_before.push_back(optimizer->updates());
  }
  try {
    step_lane_.run(frame);
  } catch (const NodeError& error) {
    if (!is_out_of_memory(error.what()) || !skip_oversized_item()) throw;
    return;
  }
  any_step_ran_ = true;
  any_item_done_ = any_item_done_ || frame.piece.last();
  if (!pass_.training) return;
  // Gradients whose update was not due wait for a later one.
  for (const auto& optimizer : session.optimizers())
    collect_gradients(*optimizer, frame, /*for_update=*/false);
  session.undo().settle();
}

std::vector<NamedValue> FlowRun::finish() {
  data_lane_.reset();
  if (!frame_) frame_.emplace(pass_, steps_done_);
  for (const BuiltNode& node : step_nodes()) node.finish(*frame_);
  std::vector<NamedValue> outputs;
  const Random stream = Random(pass_.session->graph().seed).at("outputs").at(pass_.flow->name);
  for (const auto& [name, expr] : pass_.flow->outputs) {
    outputs.push_back(
        {name, gather_batch(evaluate(expr, *frame_, stream.at(name)), frame_->share)});
  }
  frame_.reset();
  return outputs;
}

std::vector<NamedValue> FlowRun::run_through() {
  if (flow_->lacks_data()) {
    pass_.session->warn(fmt::format(
        "flow '{}' is not run: its data is a single recording, which is trained on. Name other "
        "data for it to get a score",
        pass_.flow->name));
    return {};
  }
  // The run's own flow is rehearsed as if it resumed, so what nodes do at its start is done once.
  if (pass_.evaluation) start();
  // Ranks that work apart may differ in which steps run, and a pipe can repeat only one piece.
  const std::int64_t first = steps_done_;
  const bool tries_once = pass_.ranks_work_apart || flow_->reads_pipe();
  const auto is_rehearsed = [&] { return tries_once ? steps_done_ > first : any_step_ran_; };
  while (!ended() && !(pass_.session->rehearsing() && is_rehearsed())) {
    fetch();
    step();
  }
  return finish();
}

}  // namespace flowrun
