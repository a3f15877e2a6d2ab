#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>

#include "runtime/store/changes.h"
#include "runtime/store/checkpoint_folder.h"

namespace flowrun {

class BuiltFlow;
class Session;

/// Keeps a training run in its folder, which the caller has locked: resuming it, and saving it.
class RunStore {
 public:
  RunStore(Session& session, const BuiltFlow& flow);

  /// Restores the newest sound checkpoint and returns its step, after saying what changed since.
  /// Writes nothing. Throws InputError if the run would not be the same run.
  std::optional<std::int64_t> resume();
  /// Once the rehearsal has passed: brings the folder's files in line with this start.
  void open();
  /// Takes a snapshot, which the background lane writes. Does nothing if the step is saved already.
  void save(std::int64_t step);

  [[nodiscard]] std::filesystem::path newest_path() const;

 private:
  [[nodiscard]] std::filesystem::path index_file(const std::string& flow) const;
  [[nodiscard]] std::vector<Change> changes_since(const Checkpoint& before) const;
  void report_or_refuse(const std::vector<Change>& changes) const;
  void restore(const Checkpoint& checkpoint) const;

  Session* session_;
  const BuiltFlow* flow_;
  CheckpointFolder checkpoints_;
  Checkpoint newest_;  // Without its tensors; its step is -1 until there is one.
  std::int64_t writing_job_ = 0;
};

}  // namespace flowrun
