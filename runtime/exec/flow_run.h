#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "runtime/exec/data_lane.h"
#include "runtime/exec/step_lane.h"

namespace flowrun {

/// One pass through a flow, a step at a time.
class FlowRun {
 public:
  /// The run's own flow, from `first_step` on.
  FlowRun(Session& session, const BuiltFlow& flow, std::int64_t first_step);
  /// An evaluation, with some models standing in for others.
  FlowRun(Session& session, const BuiltFlow& flow, ModelAliases aliases);

  [[nodiscard]] const Pass& pass() const { return pass_; }
  [[nodiscard]] std::int64_t steps_done() const { return steps_done_; }
  [[nodiscard]] bool ended() const { return pipe_ended_ || flow_ends(pass_, steps_done_); }

  /// Digests of the bad items, in the order in which the batches brought them.
  [[nodiscard]] const std::vector<std::string>& bad_items() const { return bad_items_; }

  /// Only before step 0.
  void start();
  /// Sets the data lane going, which the first `fetch` does otherwise.
  void begin_batches();
  /// Waits for the next batch, and returns for how many seconds. If this fails, all state is still
  /// that of the last step's end.
  double fetch();
  [[nodiscard]] std::size_t fetched_items() const { return batch_.sources.size(); }
  /// Runs the step on the batch that was fetched last.
  void step();
  /// Counts the step as done without running it.
  void pass_over() { ++steps_done_; }
  /// Lets the nodes close, and returns the flow's outputs.
  std::vector<NamedValue> finish();

  /// All of the above, to the flow's end; in a rehearsal, to the end of one step.
  std::vector<NamedValue> run_through();

 private:
  FlowRun(Session& session, const BuiltFlow& flow, std::int64_t first_step, bool evaluation,
          ModelAliases aliases);
  [[nodiscard]] std::span<const BuiltNode> step_nodes() const;
  void record_bad_items();
  /// Once a piece is bad, the rest of its file is of no use.
  void drop_piece_after_gap();
  void check_enough_is_usable(std::int64_t steps_with_this) const;
  /// After memory has run out. False unless the step was one file's among many, and trained
  /// nothing.
  bool skip_oversized_item();
  [[noreturn]] void stop_for_bad_items(const std::string& why) const;

  const BuiltFlow* flow_;
  Pass pass_;
  bool serial_;
  std::int64_t steps_done_;
  bool any_step_ran_ = false;
  bool any_item_done_;
  bool pipe_ended_ = false;
  std::int64_t next_piece_ = 0;
  std::vector<std::string> bad_items_;
  std::vector<BadItemRecord> first_bad_items_;
  Batch batch_;
  std::optional<Frame> frame_;
  StepLane step_lane_;
  std::optional<DataLane> data_lane_;
};

}  // namespace flowrun
