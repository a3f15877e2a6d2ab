#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/graph.h"

namespace flowrun {

constexpr const char* command_file_name = "command.json";

/// A run folder's command.json: how the run was last started. Unlike a checkpoint, which people
/// pass on, it holds local paths.
struct StoredCommand {
  std::string graph;  ///< Its name.
  std::string preset;
  std::vector<std::string> arguments;
  std::map<std::string, std::string> places;  ///< The remembered paths, by their setting's key.
  std::string file;                           ///< Of the graph; empty if the run did not record it.
};

void write_command_file(const std::filesystem::path& run, const Graph& graph);

/// Nothing if the run has no sound one.
std::optional<StoredCommand> read_command_file(const std::filesystem::path& run);

}  // namespace flowrun
