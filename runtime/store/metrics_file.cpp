#include "runtime/store/metrics_file.h"

#include <fmt/format.h>

#include <algorithm>
#include <fstream>
#include <nlohmann/json.hpp>
#include <sstream>

#include "runtime/files.h"

namespace flowrun {

bool is_detail(std::string_view metric) {
  return metric.starts_with("time/") || std::ranges::count(metric, '/') > 1;
}

void append_metrics(const std::filesystem::path& file, std::int64_t step, const Metrics& metrics) {
  std::string line = fmt::format("{{\"step\": {}", step);
  for (const auto& [name, value] : metrics) {
    const std::string key =
        nlohmann::json(name).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
    line += fmt::format(", {}: {:.9g}", key, value);
  }
  append_file(file, line + "}\n");
}

void read_metric_lines(const std::filesystem::path& file,
                       const std::function<void(std::int64_t, const Metrics&)>& visit) {
  std::ifstream stream(file);
  for (std::string text; std::getline(stream, text);) {
    const auto line = nlohmann::ordered_json::parse(text, nullptr, /*allow_exceptions=*/false);
    if (!line.contains("step") || !line.at("step").is_number_integer()) continue;
    Metrics metrics;
    for (const auto& entry : line.items()) {
      if (entry.key() != "step" && entry.value().is_number())
        metrics.emplace_back(entry.key(), entry.value().get<double>());
    }
    visit(line.at("step").get<std::int64_t>(), metrics);
  }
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
