#include "runtime/compare/run_record.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "core/expand/params.h"
#include "core/read/arguments.h"
#include "core/read/table.h"
#include "core/read/toml.h"
#include "core/text.h"
#include "runtime/host/console.h"
#include "runtime/store/checkpoint_folder.h"
#include "runtime/store/command_file.h"
#include "runtime/store/parent_file.h"
#include "runtime/store/run_lock.h"

namespace flowrun {
namespace {

namespace fs = std::filesystem;

/// A table is listed key by key.
void add_param(const std::string& name, const Literal& value, NamedTexts& choices) {
  for (const Literal::Entry& entry : entries_of(&value))
    add_param(name + "." + entry.key, entry.value, choices);
  if (value.is<Literal::Table>() || value.is<Literal::None>()) return;
  choices.emplace_back(name, value.is<std::string>() ? value.as<std::string>() : value.str());
}

/// With their `${...}` worked out. The rest of the graph may need plugins, and is not read.
void add_params(const std::string& graph_text, NamedTexts& choices) {
  Report unheard = Report::muted();
  const Literal graph =
      parse_toml(std::make_shared<SourceText>(SourceText{"", graph_text}), unheard);
  Params params(unheard);
  for (const Literal::Entry& param : entries_of(graph.find("params")))
    params.declare(read_param_spec(param, unheard));
  params.declare_defines(graph.find("define"));
  for (const Literal::Entry& param : entries_of(graph.find("params")))
    add_param(param.key, params.value_of(param.key).value_or(Literal()), choices);
}

NamedTexts choices_of(const fs::path& run, const std::string& graph_text) {
  const StoredCommand command = read_command_file(run).value_or(StoredCommand());
  NamedTexts choices = {{"graph", command.graph}, {"preset", command.preset}};
  if (const std::optional<Parent> parent = read_parent_file(run)) {
    choices.emplace_back("parent", fmt::format("{} at {}", parent->name(), parent->step));
  }
  try {
    add_params(graph_text, choices);
  } catch (const LoadStopped&) {
    throw InputError(printable((run / "graph.toml").string()) + " is damaged");
  }
  const std::ptrdiff_t params = std::ssize(choices);
  for (const std::string& argument : command.arguments) {
    const std::string key = key_of_argument(argument);
    auto known = std::ranges::find(choices, key, &NamedTexts::value_type::first);
    if (key.find('.') == std::string::npos || known < choices.begin() + params) continue;
    if (known == choices.end()) known = choices.emplace(known, key, "");
    known->second = argument.substr(std::min(key.size() + 1, argument.size()));
  }
  return choices;
}

bool has_started(const fs::path& folder) {
  return is_run_folder(folder) && exists(folder / "graph.toml");
}

/// The path itself, or else the runs that lie directly in it.
std::set<fs::path> runs_at(const fs::path& path) {
  if (!exists(path))
    throw InputError(
        fmt::format("--compare {}: there is no such folder", printable(path.string())));
  if (has_started(path)) return {path};
  std::set<fs::path> runs;
  std::error_code no_folder;
  for (const fs::directory_entry& entry : fs::directory_iterator(path, no_folder)) {
    if (has_started(entry)) runs.insert(entry);
  }
  return runs;
}

/// Puts the folders above before names that are the same, until they differ.
void tell_apart(std::vector<RunRecord>& runs) {
  std::vector<fs::path> above;
  for (const RunRecord& run : runs) above.push_back(run.folder.parent_path());
  for (bool changed = true; std::exchange(changed, false);) {
    const std::vector<std::string> names = names_of(runs);
    for (std::size_t i = 0; i < runs.size(); ++i) {
      if (std::ranges::count(names, names[i]) == 1 || !above[i].has_filename()) continue;
      runs[i].name = above[i].filename() / names[i];
      above[i] = above[i].parent_path();
      changed = true;
    }
  }
}

}  // namespace

RunRecord::RunRecord(fs::path run)
    : folder(std::move(run)),
      name(folder.filename()),
      graph_text(read_file(folder / "graph.toml")),
      choices(choices_of(folder, graph_text)) {
  read_metric_lines(folder / metrics_file_name,
                    [&](std::int64_t at, const Metrics&) { step = at; });
  const CheckpointFolder checkpoints(folder);
  const std::optional<Checkpoint> newest = checkpoints.newest_manifest();
  if (newest) {
    settings = newest->settings;
    step = std::max(step, newest->step);
    try {
      best = best_score(read_checkpoint(checkpoints.path_of(newest->step), observers_file));
    } catch (const DamagedCheckpoint& damage) {
      Console().warn(fmt::format("the best score of {} is not known: {}", name, damage.what()));
    }
  }
  scores = scores_of(folder, newest ? newest->flow : "train", best ? best->step : step);
  if (!best) return;
  std::erase_if(scores, [&](const auto& score) { return score.first == best->metric; });
  scores.emplace(scores.begin(), best->metric, best->value);
}

std::vector<RunRecord> read_runs(const std::vector<fs::path>& paths) {
  std::vector<RunRecord> runs;
  for (const fs::path& path : paths) {
    const std::set<fs::path> found = runs_at(path);
    if (found.empty()) Console().warn(printable(path.string()) + " is no run, and holds none");
    for (const fs::path& run : found) {
      if (std::ranges::count(runs, canonical(run), &RunRecord::folder) == 0)
        runs.emplace_back(canonical(run));
    }
  }
  if (runs.empty()) throw InputError("there is no run to compare");
  tell_apart(runs);
  return runs;
}

}  // namespace flowrun
