#include "tools/graphdot/run_times.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <nlohmann/json.hpp>

#include "runtime/files.h"

namespace flowrun {

void read_run_times(const std::filesystem::path& folder, DrawOptions& options) {
  const std::filesystem::path graph = folder / "graph.toml";
  const std::filesystem::path file = folder / "timings.json";
  if (!std::filesystem::is_regular_file(graph))
    throw InputError(fmt::format("'{}' is no run folder: it has no graph.toml", folder.string()));
  if (!std::filesystem::is_regular_file(file)) {
    throw InputError(
        fmt::format("'{}' has no timings.json yet, which a run writes when it ends or pauses; "
                    "'graphdot {}' draws it without times",
                    folder.string(), graph.string()));
  }
  try {
    const auto timings = nlohmann::json::parse(read_file(file));
    options.steps = timings.at("steps").get<std::int64_t>();
    options.run_seconds = timings.at("seconds").get<double>();
    // A node that writes files has an entry for each of its two lanes.
    for (const nlohmann::json& node : timings.at("nodes")) {
      const std::string name =
          node.at("flow").get<std::string>() + "." + node.at("node").get<std::string>();
      options.seconds[name] += node.at("working_s").get<double>();
      const nlohmann::json shapes = node.value("shapes", nlohmann::json::object());
      for (const auto& output : shapes.items()) {
        if (!output.value().empty())
          options.shapes[name + "." + output.key()] =
              fmt::format("{}", output.value().get<std::vector<std::int64_t>>());
      }
    }
  } catch (const nlohmann::json::exception& error) {
    throw InputError(fmt::format("'{}' is damaged: {}", file.string(), error.what()));
  }
}

}  // namespace flowrun
