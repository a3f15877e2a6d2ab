#include "runtime/store/command_file.h"

#include "runtime/store/local_paths.h"
#include "runtime/store/note_file.h"

namespace flowrun {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(StoredCommand, graph, preset, arguments, places,
                                                file)

void write_command_file(const std::filesystem::path& run, const Graph& graph) {
  StoredCommand command{graph.name, graph.preset, graph.arguments};
  for (const Setting& setting : graph.settings) {
    if (setting.key.find(".remember.") != std::string::npos && !paths_in(setting.value).empty())
      command.places[setting.key] = setting.value;
  }
  command.file = graph.file;
  write_note_file(run / command_file_name, command);
}

std::optional<StoredCommand> read_command_file(const std::filesystem::path& run) {
  return run.empty() ? std::nullopt : read_note_file<StoredCommand>(run / command_file_name);
}

}  // namespace flowrun
