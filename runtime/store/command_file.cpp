#include "runtime/store/command_file.h"

#include <nlohmann/json.hpp>

#include "runtime/files.h"
#include "runtime/lineage.h"
#include "runtime/store/local_paths.h"

namespace flowrun {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(StoredCommand, graph, preset, arguments, places)

namespace {

constexpr const char* command_file_name = "command.json";

}  // namespace

void write_command_file(const std::filesystem::path& run, const Graph& graph) {
  StoredCommand command{graph.name, graph.preset, graph.arguments};
  for (const Setting& setting : graph.settings) {
    if (setting.key.find(".remember.") != std::string::npos && !paths_in(setting.value).empty())
      command.places[setting.key] = setting.value;
  }
  const nlohmann::json json = command;
  replace_file(run / command_file_name,
               json.dump(2, ' ', false, nlohmann::json::error_handler_t::replace) + "\n");
}

std::optional<StoredCommand> read_command_file(const std::filesystem::path& run) {
  if (run.empty() || !is_regular_file(run / command_file_name)) return std::nullopt;
  try {
    return parse_note(read_file(run / command_file_name)).get<StoredCommand>();
  } catch (const nlohmann::json::exception&) {
    return std::nullopt;
  }
}

}  // namespace flowrun
