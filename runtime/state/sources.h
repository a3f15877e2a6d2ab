#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "runtime/store/changes.h"
#include "runtime/store/checkpoint.h"

namespace flowrun {

class Session;
class WeightPlan;

/// What a training run reads besides its data, by content: the weights that each model began with,
/// models' code, and the files that options name.
class RunSources {
 public:
  RunSources(Session& session, const GraphFlow& flow, const WeightPlan& plan);

  [[nodiscard]] const std::map<std::string, std::string>& digests() const { return digests_; }

  /// Gives a new run's models their weights.
  void start();

  /// Adds to the `changes` in settings what differs from the checkpoint's sources. Takes out of it
  /// the models that the run no longer has, and those that must start anew.
  void compare(Checkpoint& checkpoint, std::vector<Change>& changes);

  [[nodiscard]] const std::set<std::string>& models_to_start() const { return to_start_; }
  /// Gives those their weights, once the others have the checkpoint's.
  void finish_resume(const Checkpoint& checkpoint);

 private:
  /// What the models and nodes that steer the run say that they depend on.
  void digest_code();
  void compare_weights(const GraphModel& model, Checkpoint& checkpoint,
                       std::vector<Change>& changes);
  void record_weights(const std::set<std::string>& models,
                      const std::map<std::string, std::string>& loaded);

  Session* session_;
  const GraphFlow* flow_;
  const WeightPlan* plan_;
  std::set<std::string> steering_models_;
  std::map<std::string, std::string> digests_;
  std::set<std::string> to_start_;
};

}  // namespace flowrun
