#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace flowrun {

/// Values of one line of metrics.jsonl, in the order they were logged.
using Metrics = std::vector<std::pair<std::string, double>>;

inline constexpr const char* metrics_file_name = "metrics.jsonl";

/// One of many figures that a terminal leaves out, such as a time or a layer's gradient.
bool is_detail(std::string_view metric);

void append_metrics(const std::filesystem::path& file, std::int64_t step, const Metrics& metrics);

/// Passes over lines that are damaged.
void read_metric_lines(const std::filesystem::path& file,
                       const std::function<void(std::int64_t step, const Metrics&)>& visit);

/// Drops the lines of later steps, which will be taken again, and a line that was cut short.
void keep_metrics_up_to(const std::filesystem::path& file, std::int64_t step);

}  // namespace flowrun
