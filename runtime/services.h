#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "runtime/model.h"
#include "runtime/optimizer.h"
#include "runtime/provenance.h"
#include "runtime/result_writer.h"
#include "runtime/summary.h"

namespace flowrun {

/// For some models of a flow, the names of those that stand in for them.
using ModelAliases = std::map<std::string, std::string>;

/// The run's models and optimizers.
class Models {
 public:
  virtual ~Models() = default;

  [[nodiscard]] virtual Model& model(const std::string& name) const = 0;
  /// By its place in the graph, as `GraphNode::optimizer` has it.
  [[nodiscard]] virtual Optimizer& optimizer(int index) const = 0;
  [[nodiscard]] virtual Provenance& provenance() = 0;
};

/// The terminal, metrics.jsonl and the dashboard. Nothing reaches them from a rehearsal. Only the
/// step's thread may use it, except for `show`.
class Reporter {
 public:
  virtual ~Reporter() = default;

  virtual void say(const std::string& line) = 0;
  /// Says it once, however often it is called.
  virtual void warn(const std::string& message) = 0;
  /// Adds to this step's line of metrics. Values that are not finite are left out.
  virtual void log(const std::string& name, double value) = 0;
  /// Steps of the outermost flow that are done once the current one is; 0 before the first.
  [[nodiscard]] virtual std::int64_t run_step() const = 0;
  /// False while there is no dashboard, so that nothing need be prepared for it.
  [[nodiscard]] virtual bool shows() const = 0;
  /// Inside `Call::write`: calls `make` unless the tag has been shown for this step already.
  virtual void show(std::int64_t step, const std::string& tag,
                    const std::function<Summary::Content()>& make) = 0;
};

/// Where the run's files go.
class RunFiles {
 public:
  virtual ~RunFiles() = default;

  /// For every file outside the run's own records.
  [[nodiscard]] virtual ResultWriter& results() = 0;
  /// True for rank 0, which writes all that is made below `batch`.
  [[nodiscard]] virtual bool is_root() const = 0;
  /// The run's own folder, which is known once every node is built.
  [[nodiscard]] virtual const std::filesystem::path& folder() const = 0;
  /// Declares a node's own folder. A flow that has no run folder keeps its records there.
  virtual void add_output_folder(std::filesystem::path folder) = 0;
  /// Names a result for the run's last lines, in place of any earlier one in the same folder.
  virtual void note_output(const std::filesystem::path& path) = 0;
};

class Checkpoints {
 public:
  enum class Reason { interval, best_score };

  virtual ~Checkpoints() = default;

  /// Sets how many of those that were saved for this reason stay.
  virtual void retain(Reason reason, std::int64_t count) = 0;
  /// The run is saved when this step has ended.
  virtual void request_save(Reason reason) = 0;
};

/// The graph's other flows.
class Flows {
 public:
  virtual ~Flows() = default;

  /// Builds the flow's nodes now, so that their mistakes show before step 0.
  virtual void prepare(const std::string& name) = 0;
  /// Begins the first batches of the next `evaluate` with these arguments.
  virtual void prefetch(const std::string& name, const ModelAliases& aliases) = 0;
  /// Runs the flow to its end without gradients, and returns its outputs.
  virtual std::vector<NamedValue> evaluate(const std::string& name,
                                           const ModelAliases& aliases) = 0;
};

}  // namespace flowrun
