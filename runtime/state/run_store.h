#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "runtime/state/sources.h"
#include "runtime/store/changes.h"
#include "runtime/store/checkpoint_folder.h"
#include "runtime/store/data_index.h"
#include "runtime/store/parent_file.h"
#include "runtime/store/scores.h"

namespace flowrun {

class BuiltFlow;
class Session;

/// Keeps a training run in its folder, which the caller has locked: resuming it, and saving it.
class RunStore {
 public:
  RunStore(Session& session, const BuiltFlow& flow, const WeightPlan& plan);

  /// Restores the newest sound checkpoint and returns how far it had come, after saying what
  /// changed since; or gives a new run its weights. Writes nothing. Throws InputError if the run
  /// would not be the same run.
  std::optional<DataProgress> resume_or_start();

  /// The same for a look at the step after `most_steps`: it takes the checkpoint of `--from`, or
  /// else the newest that has come no further.
  std::optional<DataProgress> go_back_to(std::int64_t most_steps);

  /// The parent, if the run stands where it branched from that.
  [[nodiscard]] const std::optional<Parent>& branches_from() const { return branches_from_; }
  [[nodiscard]] const std::optional<BestScore>& best() const { return best_; }

  /// Once the rehearsal has passed: brings the folder's files in line with this start.
  void open();

  /// Takes a snapshot, unless it is given one, which the background lane writes. Does nothing if
  /// the step is saved already.
  void save(DataProgress progress, std::optional<TensorFiles> snapshot = {});

  [[nodiscard]] std::filesystem::path newest_path() const;

 private:
  DataProgress resume(Checkpoint checkpoint);
  [[nodiscard]] std::vector<Change> data_changes(const Checkpoint& before) const;
  [[nodiscard]] DataProgress progress_of(const Checkpoint& checkpoint) const;
  void report_or_refuse(const std::vector<Change>& changes, bool branches) const;
  void take_over_best(Checkpoint& checkpoint, bool scores_differ);
  void restore(const Checkpoint& checkpoint) const;
  void record_facts();

  Session* session_;
  const BuiltFlow* flow_;
  CheckpointFolder checkpoints_;
  std::map<std::string, DataIndex> data_;  // By flow.
  RunSources sources_;
  Checkpoint newest_;  // Without its tensors; its step is -1 until there is one.
  std::optional<Parent> branches_from_;
  std::optional<BestScore> best_;
  std::int64_t writing_job_ = 0;
};

}  // namespace flowrun
