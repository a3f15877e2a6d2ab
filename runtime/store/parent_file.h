#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace flowrun {

constexpr const char* parent_file_name = "parent.json";

/// A run folder's parent.json: the checkpoint that the run branched from. It is no part of the
/// run's own checkpoints, which thus equal the parent's for as long as nothing differs.
struct Parent {
  std::string from;        ///< As --from named it, which may be a link that moves on.
  std::string checkpoint;  ///< What that led to.
  std::string run;         ///< Empty for a checkpoint that lies in no run folder.
  std::int64_t step = 0;
  std::string flow;
  // The parent's command, on which the branch's own builds. `graph` is empty if it is not known.
  std::string graph = {};
  std::string preset = {};
  std::vector<std::string> arguments = {};

  /// Of the run, or else of the checkpoint, without the folders above it.
  [[nodiscard]] std::string name() const;
};

void write_parent_file(const std::filesystem::path& run, const Parent& parent);

/// Nothing if the run has no sound one.
std::optional<Parent> read_parent_file(const std::filesystem::path& run);

}  // namespace flowrun
