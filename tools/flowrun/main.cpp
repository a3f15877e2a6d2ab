#include <fmt/format.h>

#include <iostream>

#include "core/describe/graph_help.h"
#include "core/describe/phrases.h"
#include "core/describe/schema.h"
#include "core/describe/types.h"
#include "core/read/arguments.h"
#include "core/read/lookup.h"
#include "core/report.h"
#include "core/text.h"
#include "runtime/exec/memory.h"
#include "runtime/exec/node_error.h"
#include "runtime/extend/installation.h"
#include "runtime/extend/open_graph.h"
#include "runtime/ranks/group/group.h"
#include "runtime/ranks/group/launcher.h"
#include "runtime/registry.h"
#include "runtime/run/base_run.h"
#include "runtime/run/prerequisites.h"
#include "runtime/run/run.h"
#include "runtime/run/signals.h"
#include "tools/flowrun/arguments.h"

namespace flowrun {
namespace {

using Action = Arguments::Action;

constexpr int bad_input = 2;

std::string counted(std::ptrdiff_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

int report_check(const LoadResult& loaded, const std::filesystem::path& file) {
  const auto errors =
      std::ranges::count(loaded.diagnostics, Diagnostic::Severity::error, &Diagnostic::severity);
  const std::string warnings = counted(std::ssize(loaded.diagnostics) - errors, "warning");
  const std::string name = printable(file.string());
  if (errors > 0) {
    std::cerr << fmt::format("{} has {} and {}.\n", name, counted(errors, "error"), warnings);
    return bad_input;
  }
  std::cout << (loaded.diagnostics.empty()
                    ? name + " is sound.\n"
                    : fmt::format("{} can run, but has {}.\n", name, warnings));
  return 0;
}

std::string answer(const Arguments& arguments, const Graph& graph) {
  const Catalog& catalog = Registry::instance().catalog;
  switch (arguments.action) {
    case Action::list:
      return list_types(catalog) + "Recipes:\n" +
             in_columns({{listed(recipe_names(recipe_folder()))}}) +
             "\nflowrun --describe TYPE and flowrun RECIPE --help say more.\n";
    case Action::describe:
      return describe_type(catalog, arguments.described);
    case Action::schema:
      return graph_schema(catalog);
    case Action::reference:
      return reference_page(catalog);
    default:
      if (arguments.load.file.empty()) return arguments.usage;
      return graph_help(graph, find_graph(arguments.load.file, {}, recipe_folder())) +
             "flowrun --help lists the program's own options.\n";
  }
}

/// Points the arguments at the run that their flow builds on, if it does.
void follow_base_run(Arguments& arguments, LoadResult& loaded) {
  const std::optional<BaseRun> base = find_base_run(loaded.graph, arguments.run);
  if (!base) return;
  arguments.run.out = base->out;
  const GraphFlow& flow = choose_flow(loaded.graph, arguments.run);
  if (!flow.trains || !loaded.graph.init.from.empty()) return;
  if (base->init.empty()) {
    loaded.graph.notices.push_back(
        fmt::format("No run of the flow '{}' was found, so this one starts from untrained weights; "
                    "name one with init=.",
                    flow.builds_on));
    return;
  }
  arguments.load.overrides.push_back("init.from=" + escaped(base->init.string()).str());
  loaded = open_graph(arguments.load);
}

LoadResult open_for(Arguments& arguments) {
  if (arguments.load.file.empty()) return {};
  LoadResult loaded = open_graph(arguments.load);
  if (arguments.action != Action::run || !loaded.ok()) return loaded;
  follow_base_run(arguments, loaded);
  if (!loaded.ok() || !takes_shapes_from_its_run(loaded.graph, arguments.run)) return loaded;
  LoadRequest request = arguments.load;
  request.shapes_from = run_folder_of(loaded.graph, arguments.run);
  LoadResult fitted = open_graph(request);
  // If the newest checkpoint is damaged, the run says so and goes back to an older one.
  return fitted.ok() ? fitted : loaded;
}

int run(const Arguments& arguments, const Graph& graph, const std::optional<Job>& job) {
  const RunSettings& settings = arguments.run;
  keep_freed_memory();
  const Prerequisites first = train_prerequisites(graph, settings, !job || job->place.rank == 0);
  if (first.status != 0) return first.status;
  if (settings.ranks > 0 && !job) return launch_ranks(settings.ranks, arguments.words);
  if (!first.overrides.empty()) {
    Arguments with_weights = arguments;
    std::ranges::copy(first.overrides, std::back_inserter(with_weights.load.overrides));
    const LoadResult loaded = open_for(with_weights);
    if (loaded.ok()) return run(with_weights, loaded.graph, job);
    for (const Diagnostic& diagnostic : loaded.diagnostics) std::cerr << diagnostic.str() << '\n';
    return bad_input;
  }
  if (!job) return run_graph(graph, settings);
  if (settings.ranks > 0 && !job->launched_by_flowrun)
    throw InputError("torchrun or srun has started the ranks already; leave out --ranks");
  return work_in_group(*job, settings.rank_timeout,
                       [&](Ranks& ranks) { return run_graph(graph, settings, ranks); });
}

int act(Arguments arguments) {
  const bool needs_graph = arguments.action == Action::run || arguments.action == Action::check;
  if (needs_graph && arguments.load.file.empty())
    throw InputError("a graph is required: a file, or a recipe as in 'flowrun encodec'");
  const LoadResult loaded = open_for(arguments);
  const std::optional<Job> job = arguments.action == Action::run ? job_from() : std::nullopt;
  const bool said_elsewhere = job && (job->launched_by_flowrun || job->place.rank > 0);
  for (const Diagnostic& diagnostic : loaded.diagnostics) {
    if (!said_elsewhere || !loaded.ok()) std::cerr << diagnostic.str() << '\n';
  }
  if (arguments.action == Action::check) return report_check(loaded, arguments.load.file);
  if (arguments.action != Action::run) {
    // A graph with mistakes is when help is most wanted.
    if (loaded.ok() || !loaded.graph.params.empty()) std::cout << answer(arguments, loaded.graph);
    if (!std::cout.flush()) throw std::runtime_error("cannot write to standard output");
    return loaded.ok() ? 0 : bad_input;
  }
  if (!loaded.ok()) return bad_input;
  for (const std::string& notice : loaded.graph.notices) {
    if (!said_elsewhere) std::cout << printable(notice) << '\n' << std::flush;
  }
  catch_stop_signals(/*quietly=*/said_elsewhere);
  return run(arguments, loaded.graph, job);
}

}  // namespace
}  // namespace flowrun

int main(int argc, char** argv) {
  try {
    const auto arguments = flowrun::parse_arguments(argc, argv);
    return arguments ? flowrun::act(*arguments) : 0;
  } catch (const std::exception& error) {
    std::cerr << "error: " << flowrun::plain_message(error) << '\n';
    return flowrun::exit_status_of(error);
  }
}
