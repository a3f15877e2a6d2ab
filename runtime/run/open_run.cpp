#include "runtime/run/open_run.h"

#include <fmt/format.h>

#include <algorithm>

#include "core/plan/needed.h"
#include "core/read/arguments.h"
#include "core/read/table.h"
#include "core/read/toml.h"
#include "core/read/words.h"
#include "core/text.h"
#include "runtime/files.h"
#include "runtime/lineage.h"
#include "runtime/run/base_run.h"
#include "runtime/run/open_graph.h"
#include "runtime/run/run.h"
#include "runtime/state/weight_plan.h"
#include "runtime/store/checkpoint_folder.h"
#include "runtime/store/command_file.h"
#include "runtime/store/run_lock.h"
#include "runtime/store/settings.h"

namespace flowrun {
namespace {

/// A preset that `if_unset` implies names a first try, so the real run comes before it.
void prefer_the_full_run(Graph& graph, LoadRequest& request, const RunSettings& settings) {
  if (!request.preset.empty() || !settings.out.empty() ||
      !applies_the_run(graph, choose_flow(graph, settings)))
    return;
  const std::string implied = std::exchange(graph.preset, "");
  if (CheckpointFolder(run_folder_of(graph, settings)).steps().empty()) {
    graph.preset = implied;
  } else {
    request.implies_preset = false;
  }
}

/// Puts the training's own arguments below the command's, so that a flow scores what it scored
/// there. Returns what to tell the user.
std::string repeat_arguments(const Graph& graph, const std::filesystem::path& run,
                             LoadRequest& request) {
  const std::optional<StoredCommand> stored = read_command_file(run);
  if (!stored || stored->graph != graph.name) return {};

  const auto is_init = [](const std::string& key) {
    return key == "init" || key.starts_with("init.");
  };
  const auto is_data = [&](const std::string& key) {
    const int param = index_of(graph.params, key);
    return param >= 0 && graph.params[param].type == "path" && !is_init(key) &&
           std::ranges::none_of(graph.models, [&](const GraphModel& model) {
             return Literal(model.weights).str() == graph.params[param].value.str();
           });
  };
  // Whoever names data means that data, whatever else the run had.
  const bool names_data = std::ranges::any_of(request.overrides, is_data, key_of_argument);
  std::vector<std::string> arguments = stored->arguments;
  std::erase_if(arguments, [&](const std::string& argument) {
    const std::string key = key_of_argument(argument);
    return is_init(key) || (names_data && is_data(key));
  });
  put_below(request, stored->preset, arguments);
  return fmt::format("Using the preset and arguments of {}, unless this command gives others.",
                     run.string());
}

/// The `length_params` that the stored run had.
Literal stored_length(const Checkpoint& checkpoint, const std::filesystem::path& run,
                      const Literal& ours) {
  // Format 1 has them only in the run's graph file.
  Literal written;
  if (checkpoint.format == 1 && exists(run / "graph.toml")) {
    try {
      Report unheard = Report::muted();
      written = parse_toml(
          std::make_shared<SourceText>(SourceText{"", read_file(run / "graph.toml")}), unheard);
    } catch (const LoadStopped&) {
      return ours;
    }
  }
  const nlohmann::json facts = checkpoint.facts.value(length_fact, nlohmann::json());
  Literal theirs = ours;
  for (const std::string& name : keys_of(&ours)) {
    if (facts.contains(name) && facts[name].is_string()) {
      slot(theirs, name) = value_of({.value = facts[name]});
    } else if (const Literal::Entry* param = find_entry(written.find("params"), name)) {
      Literal declaration = as_declaration(param->value);
      slot(theirs, name) = slot(declaration, "default");
    }
  }
  return theirs;
}

}  // namespace

LoadResult open_run(LoadRequest request, RunSettings& settings) {
  // This look downloads nothing, since the stored run may name other weights than the graph does.
  LoadRequest first = request;
  first.only_to_inspect = first.accept_changes = true;
  LoadResult looked = open_graph(first);
  if (!looked.ok()) return open_graph(request);
  Graph& graph = looked.graph;
  const GraphFlow& flow = choose_flow(graph, settings);

  prefer_the_full_run(graph, request, settings);
  if (const std::optional<BaseRun> base = find_base_run(graph, settings)) {
    settings.out = base->out;
    if (flow.trains && graph.init.from.empty() && !base->init.empty())
      request.implied.push_back("init.from=" + escaped(base->init.string()).str());
  }

  const std::filesystem::path run = run_folder_of(graph, settings);
  const bool branches = !settings.from.empty();
  const std::optional<Checkpoint> stored =
      branches ? try_read_manifest(settings.from) : CheckpointFolder(run).newest_manifest();
  const bool resumes = flow.trains && stored;
  const bool applies = applies_the_run(graph, flow);
  const bool began_with_init =
      resumes && !graph.init.partial && find_setting(stored->settings, "init.from") != nullptr;
  if (stored && (applies || began_with_init))
    request.run = branches ? settings.from : CheckpointFolder(run).path_of(stored->step);

  std::string notice;
  if (evaluation_of(graph, flow) != nullptr)
    notice = repeat_arguments(graph, applies ? run : run_around(graph.init.from), request);

  LoadResult loaded = open_graph(request);
  if (!notice.empty()) loaded.graph.notices.push_back(notice);
  if (!resumes || !loaded.ok()) return loaded;

  request.param_defaults = stored_length(*stored, branches ? run_around(settings.from) : run,
                                         loaded.graph.length_params);
  if (request.param_defaults.str() != loaded.graph.length_params.str())
    loaded.graph.settings_at_stored_length = open_graph(request).graph.settings;
  return loaded;
}

}  // namespace flowrun
