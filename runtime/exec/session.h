#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "core/graph.h"
#include "runtime/exec/state_values.h"
#include "runtime/exec/undo.h"
#include "runtime/host/background_lane.h"
#include "runtime/host/console.h"
#include "runtime/host/profile.h"
#include "runtime/host/settings.h"
#include "runtime/host/threads.h"
#include "runtime/lineage.h"
#include "runtime/model.h"
#include "runtime/node.h"
#include "runtime/optimizer.h"
#include "runtime/provenance.h"
#include "runtime/ranks.h"
#include "runtime/result_writer.h"
#include "runtime/store/metrics_file.h"
#include "runtime/store/skipped_file.h"

namespace flowrun {

class BuiltFlow;
class Dashboard;
class FlowRun;
class Inspector;

/// What nodes have asked of the next checkpoint.
struct CheckpointRequest {
  bool due = false;
  bool best = false;
  std::int64_t keep = 3;
  std::int64_t keep_best = 1;
};

/// What a session needs to know of the command and of the graph's other flows.
struct RunContext {
  std::string command = {};  ///< Equal only for the same command.
  std::set<std::string> frozen_models = {};
  std::vector<GraphModel> spare_models = {};
  Lineage lineage = {};
};

/// A graph brought to life: what its flows share. Nodes see only the services that it provides.
class Session final : public Models,
                      public Reporter,
                      public RunFiles,
                      public Checkpoints,
                      public Flows {
 public:
  /// Only a real run writes anything.
  enum class Mode {
    real,
    rehearsal,  ///< Schedules count as due, and all state will be put back.
    dry,        ///< As a real run, apart from the writing.
    benchmark,  ///< The flow never ends, and nodes that only observe are skipped.
  };

  Session(const Graph& graph, RunSettings settings, at::Device device,
          Ranks& ranks = Ranks::alone(), RunContext context = {});
  ~Session() override;

  /// What the node of one of its flows is built from.
  NodeSetup setup_for(const GraphFlow& flow, const GraphNode& node, const Random& random);

  [[nodiscard]] const Graph& graph() const { return *graph_; }
  [[nodiscard]] const RunSettings& settings() const { return settings_; }
  [[nodiscard]] at::Device device() const { return device_; }
  [[nodiscard]] Ranks& ranks() const { return *ranks_; }
  /// Whether this process writes files now: it is rank 0 of a real run.
  [[nodiscard]] bool writes() const { return mode_ == Mode::real && ranks_->is_root(); }

  [[nodiscard]] Model& model(const std::string& name) const override { return *models_.at(name); }
  /// Those that the run's flow neither trains nor overwrites.
  [[nodiscard]] const std::set<std::string>& frozen_models() const { return frozen_models_; }
  [[nodiscard]] Optimizer& optimizer(int index) const override { return *optimizers_[index]; }
  [[nodiscard]] const std::vector<std::unique_ptr<Optimizer>>& optimizers() const {
    return optimizers_;
  }
  [[nodiscard]] StateValues& state() { return state_; }
  [[nodiscard]] UndoLog& undo() { return undo_; }
  /// Builds the flow's nodes the first time.
  BuiltFlow& flow(const std::string& name);
  [[nodiscard]] const std::map<std::string, std::unique_ptr<BuiltFlow>>& flows() const {
    return flows_;
  }

  void prepare(const std::string& name) override { flow(name); }
  void prefetch(const std::string& name, const ModelAliases& aliases) override;
  std::vector<NamedValue> evaluate(const std::string& name, const ModelAliases& aliases) override;

  [[nodiscard]] Mode mode() const { return mode_; }
  void set_mode(Mode mode) { mode_ = mode; }
  [[nodiscard]] bool rehearsing() const { return mode_ == Mode::rehearsal; }
  [[nodiscard]] std::int64_t run_step() const override { return run_step_; }
  void set_run_step(std::int64_t step) { run_step_ = step; }

  [[nodiscard]] ResultWriter& results() override { return results_; }
  [[nodiscard]] bool is_root() const override { return ranks_->is_root(); }
  [[nodiscard]] const std::filesystem::path& folder() const override { return folder_; }
  void set_folder(std::filesystem::path folder) { folder_ = std::move(folder); }
  void add_output_folder(std::filesystem::path folder) override {
    output_folder_ = std::move(folder);
  }
  /// The last that a node has declared; empty if none has.
  [[nodiscard]] const std::filesystem::path& output_folder() const { return output_folder_; }
  void note_output(const std::filesystem::path& path) override;
  [[nodiscard]] std::vector<std::filesystem::path> outputs() const;

  void say(const std::string& line) override;
  void warn(const std::string& message) override;
  void log(const std::string& name, double value) override;
  Metrics take_metrics() { return std::exchange(metrics_, {}); }
  [[nodiscard]] bool shows() const override;
  void show(std::int64_t step, const std::string& tag,
            const std::function<Summary::Content()>& make) override;

  void retain(Reason reason, std::int64_t count) override;
  void request_save(Reason reason) override;
  [[nodiscard]] CheckpointRequest& checkpoint_request() { return checkpoint_request_; }

  [[nodiscard]] Lineage& lineage() { return lineage_; }
  [[nodiscard]] Provenance& provenance() override { return provenance_; }
  [[nodiscard]] SkippedFile& skipped() { return skipped_; }
  [[nodiscard]] Dashboard& dashboard() { return *dashboard_; }
  /// Null except in the step that --inspect looks at.
  [[nodiscard]] Inspector* inspector() const { return inspector_; }
  void set_inspector(Inspector* inspector) { inspector_ = inspector; }
  [[nodiscard]] Console& console() { return console_; }
  [[nodiscard]] Profile& profile() { return profile_; }
  [[nodiscard]] Threads& threads() { return threads_; }
  /// Posts a job to the background lane, and books its time to a node.
  std::int64_t in_background(const std::string& flow, const std::string& node,
                             std::function<void()> job);
  [[nodiscard]] BackgroundLane& background() { return background_; }

 private:
  void build_models();
  void build_optimizers();

  const Graph* graph_;
  RunSettings settings_;
  at::Device device_;
  Ranks* ranks_;
  Threads threads_;
  Console console_;
  Profile profile_;

  std::map<std::string, std::unique_ptr<Model>> models_;
  std::vector<std::unique_ptr<Optimizer>> optimizers_;
  StateValues state_;
  UndoLog undo_;
  std::map<std::string, std::unique_ptr<BuiltFlow>> flows_;

  Mode mode_ = Mode::real;
  Inspector* inspector_ = nullptr;
  std::int64_t run_step_ = 0;
  std::filesystem::path folder_;
  std::filesystem::path output_folder_;
  mutable std::mutex outputs_mutex_;
  std::map<std::filesystem::path, std::filesystem::path> outputs_;
  Metrics metrics_;
  std::set<std::string> warned_;
  CheckpointRequest checkpoint_request_;
  SkippedFile skipped_;
  std::set<std::string> frozen_models_;
  Lineage lineage_;
  Provenance provenance_;
  ResultWriter results_;
  std::unique_ptr<Dashboard> dashboard_;
  std::map<std::pair<std::string, ModelAliases>, std::unique_ptr<FlowRun>> next_evaluations_;
  BackgroundLane background_;  // Last, so that its jobs end while all they refer to still lives.
};

}  // namespace flowrun
