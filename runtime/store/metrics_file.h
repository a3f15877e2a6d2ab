#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

namespace flowrun {

/// Values of one line of metrics.jsonl, in the order they were logged.
using Metrics = std::vector<std::pair<std::string, double>>;

inline constexpr const char* metrics_file_name = "metrics.jsonl";

void append_metrics(const std::filesystem::path& file, std::int64_t step, const Metrics& metrics);

/// Drops the lines of later steps, which will be taken again, and a line that was cut short.
void keep_metrics_up_to(const std::filesystem::path& file, std::int64_t step);

}  // namespace flowrun
