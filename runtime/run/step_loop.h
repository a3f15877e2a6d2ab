#pragma once

#include <cstdint>
#include <optional>

#include "runtime/dashboard/run_status.h"
#include "runtime/exec/flow_run.h"
#include "runtime/exec/progress.h"
#include "runtime/run/device_metrics.h"
#include "runtime/run/ending.h"
#include "runtime/run/time_report.h"
#include "runtime/state/run_store.h"

namespace flowrun {

/// Takes the steps of the run's own flow, and does what belongs between them: writing metrics,
/// saving, showing progress, and stopping when asked.
class StepLoop {
 public:
  /// `store` is null for a flow that does not train, and on all ranks but the first.
  StepLoop(Session& session, const BuiltFlow& flow, RunStore* store,
           std::optional<std::int64_t> resumed);

  /// Returns the exit status.
  int run();

 private:
  void take_step();
  void fetch_batch();
  void prepare_evaluations();
  /// The node runs another flow, and may do so in one of the next `steps`.
  [[nodiscard]] bool evaluates_within(const GraphNode& node, std::int64_t steps) const;
  /// Each rank has its own part of gradients that wait for an update.
  [[nodiscard]] bool ranks_hold_gradients() const;
  /// Updates are being skipped.
  [[nodiscard]] bool is_troubled() const;
  void save_after_failure(std::optional<TensorFiles> snapshot);
  /// Saves the steps that were closed, from the snapshot if the state has moved on since.
  /// Without one, every rank must call it.
  void save_closed_steps(std::optional<TensorFiles> snapshot = {});
  /// Ends step 0 or a real one, and returns whether it was the last.
  bool close_step();
  void save_if_due(bool last);
  void write_metrics();
  [[nodiscard]] bool must_stop();
  void update_dashboard();
  [[nodiscard]] RunStatus status(RunStatus::State state) const;
  [[nodiscard]] TimedRun timed_run() const;
  void report_time(const TimedRun& run);

  Session* session_;
  const BuiltFlow* built_;
  RunStore* store_;
  bool resumed_;
  std::int64_t first_step_;
  FlowRun flow_;
  Progress progress_;
  DeviceMetrics device_metrics_;
  // When the last step was closed.
  std::int64_t closed_step_;
  std::size_t closed_bad_items_;
  std::size_t closed_skipped_rows_;
  Ending ending_;

  // Since the last line of metrics.
  std::int64_t timed_steps_ = 0;
  double step_seconds_ = 0;
  double wait_seconds_ = 0;
};

}  // namespace flowrun
