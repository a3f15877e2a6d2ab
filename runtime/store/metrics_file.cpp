#include "runtime/store/metrics_file.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>
#include <sstream>

#include "runtime/files.h"

namespace flowrun {

void append_metrics(const std::filesystem::path& file, std::int64_t step, const Metrics& metrics) {
  std::string line = fmt::format("{{\"step\": {}", step);
  for (const auto& [name, value] : metrics) {
    const std::string key =
        nlohmann::json(name).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
    line += fmt::format(", {}: {:.9g}", key, value);
  }
  append_file(file, line + "}\n");
}

void keep_metrics_up_to(const std::filesystem::path& file, std::int64_t step) {
  std::istringstream stored(std::filesystem::exists(file) ? read_file(file) : "");
  std::string kept;
  for (std::string line; std::getline(stored, line);) {
    const auto parsed = nlohmann::json::parse(line, nullptr, /*allow_exceptions=*/false);
    const auto found = parsed.find("step");
    if (found != parsed.end() && found->is_number_integer() && *found <= step) kept += line + '\n';
  }
  replace_file(file, kept);
}

}  // namespace flowrun
