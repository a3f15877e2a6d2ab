#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "runtime/store/checkpoint.h"

namespace flowrun {

/// A run's checkpoints/ folder. A step-N folder in it is whole or absent, whenever a crash comes.
class CheckpointFolder {
 public:
  explicit CheckpointFolder(const std::filesystem::path& run) : folder_(run / "checkpoints") {}

  /// In rising order.
  [[nodiscard]] std::vector<std::int64_t> steps() const;
  [[nodiscard]] std::filesystem::path path_of(std::int64_t step) const;

  /// The newest checkpoint whose manifest is sound, without its tensors.
  [[nodiscard]] std::optional<Checkpoint> newest_manifest() const;

  /// The newest sound checkpoint, after a `warn` for each damaged one above it. Nothing if there
  /// never was one; an InputError if there were some and none can be read.
  [[nodiscard]] std::optional<Checkpoint> read_newest(
      const std::function<void(const std::string&)>& warn) const;

  /// Before going on from `checkpoint`: sets later, damaged ones aside, clears what an interrupted
  /// save left, and mends the links.
  void roll_back_to(const Checkpoint& checkpoint) const;

  /// Writes, syncs, renames, and only then removes all but the newest `keep` and the best ones.
  void add(const Checkpoint& checkpoint, std::int64_t keep) const;

 private:
  void point_links(const Checkpoint& newest) const;
  void point_link(const std::string& name, std::optional<std::int64_t> step) const;

  std::filesystem::path folder_;
};

/// Where the file system has no links, `latest` and `best` are files that name their checkpoint.
/// This gives that checkpoint for such a file, and any other path as it is.
std::filesystem::path follow_checkpoint_link(const std::filesystem::path& path);

}  // namespace flowrun
