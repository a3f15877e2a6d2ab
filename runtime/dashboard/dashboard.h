#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "core/graph.h"
#include "runtime/dashboard/run_status.h"
#include "runtime/store/metrics_file.h"
#include "runtime/summary.h"

namespace flowrun {

/// What a training run shows of itself while it goes on: TensorBoard's event files, and
/// report.html. Whatever goes wrong with them is a warning, and never ends the run.
class Dashboard {
 public:
  /// What it needs of the run.
  struct Host {
    /// To the background lane, on the account of a flow.
    std::function<void(const std::string& flow, std::function<void()> job)> post;
    std::function<void()> wait;  ///< For all that was posted.
    std::function<void(const std::string& message)> warn;
  };

  Dashboard(const Graph& graph, Host host);
  /// Marks the report of a run that was not closed as failed.
  ~Dashboard();

  // For the step's thread.

  /// Once the run folder is in line with this start.
  void open(const std::filesystem::path& folder, const std::string& flow,
            std::optional<std::int64_t> resumed, const std::optional<BestScore>& best);
  /// False in a rehearsal, a benchmark and a flow that does not train, where nothing is shown.
  [[nodiscard]] bool is_open() const { return contents_ != nullptr; }
  /// After each step. Asks for `timings` only when the report is due.
  void update(const RunStatus& status, const std::function<std::string()>& timings);
  /// Waits for the last report, and returns its path if it could be written.
  std::optional<std::filesystem::path> close(RunStatus status);

  // For jobs of the background lane. They do nothing unless the dashboard is open.

  void show(std::int64_t step, const Metrics& metrics);
  /// Calls `make` unless the tag has been shown for this step already.
  void show(std::int64_t step, const std::string& tag,
            const std::function<Summary::Content()>& make);

 private:
  struct Contents;

  void note_best(const std::optional<BestScore>& best);
  void pass_on_warnings();

  const Graph* graph_;
  Host host_;
  std::filesystem::path folder_;
  std::string flow_;
  RunStatus status_;
  std::unique_ptr<Contents> contents_;
};

}  // namespace flowrun
