#include "runtime/store/scores.h"

#include <algorithm>

#include "runtime/store/settings.h"

namespace flowrun {
namespace {

/// "valid/mel" for "score.mel", if the node `score` evaluates the flow `valid`.
std::string metric_behind(const std::string& wire, const Checkpoint& checkpoint) {
  const std::size_t dot = wire.rfind('.');
  const std::string node = checkpoint.flow + "." + wire.substr(0, dot);
  for (const char* option : {".prefix", ".flow"}) {
    const Setting* setting = find_setting(checkpoint.settings, node + option);
    const Literal prefix = setting != nullptr ? value_of(*setting) : Literal();
    if (dot != std::string::npos && prefix.is<std::string>())
      return prefix.as<std::string>() + "/" + wire.substr(dot + 1);
  }
  return wire;
}

}  // namespace

std::optional<BestScore> best_score(const Checkpoint& checkpoint) {
  if (!checkpoint.best_step || !checkpoint.files.contains(observers_file)) return std::nullopt;
  // A `checkpoint` node keeps its score as "<node>.<port> <wire>".
  for (const auto& [name, score] : checkpoint.files.at(observers_file)) {
    const std::string port = name.substr(0, name.find(' '));
    const bool lowest = port.ends_with(".lowest");
    if (port == name || (!lowest && !port.ends_with(".highest")) || score.numel() != 1) continue;
    return BestScore{*checkpoint.best_step, metric_behind(name.substr(port.size() + 1), checkpoint),
                     score.item<double>(), lowest};
  }
  return std::nullopt;
}

Metrics scores_of(const std::filesystem::path& run, const std::string& flow, std::int64_t step) {
  Metrics evaluated;
  Metrics own;
  read_metric_lines(run / metrics_file_name, [&](std::int64_t at, const Metrics& metrics) {
    for (const auto& [name, value] : metrics) {
      if (at > step || is_detail(name) || name.starts_with("data/") || name.starts_with("device/"))
        continue;
      Metrics& scores = name.starts_with(flow + "/") ? own : evaluated;
      const auto known = std::ranges::find(scores, name, &Metrics::value_type::first);
      (known != scores.end() ? *known : scores.emplace_back(name, 0)).second = value;
    }
  });
  return evaluated.empty() ? own : evaluated;
}

}  // namespace flowrun
