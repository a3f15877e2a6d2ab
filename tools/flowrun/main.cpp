#include <fmt/format.h>

#include <iostream>

#include "core/describe/graph_help.h"
#include "core/describe/phrases.h"
#include "core/describe/schema.h"
#include "core/describe/types.h"
#include "core/read/arguments.h"
#include "core/read/lookup.h"
#include "core/read/table.h"
#include "core/report.h"
#include "core/terminal.h"
#include "core/text.h"
#include "runtime/compare/comparison.h"
#include "runtime/errors.h"
#include "runtime/host/memory.h"
#include "runtime/host/signals.h"
#include "runtime/installation.h"
#include "runtime/models/model_tree.h"
#include "runtime/pipes.h"
#include "runtime/ranks/group.h"
#include "runtime/ranks/launcher.h"
#include "runtime/registry.h"
#include "runtime/run/branch.h"
#include "runtime/run/open_graph.h"
#include "runtime/run/open_run.h"
#include "runtime/run/prerequisites.h"
#include "runtime/run/run.h"
#include "tools/flowrun/arguments.h"
#include "tools/flowrun/sweep.h"

namespace flowrun {
namespace {

using Action = Arguments::Action;

constexpr int bad_input = 2;

std::string counted(std::ptrdiff_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

void expect_output_written() {
  if (!std::cout.flush()) throw std::runtime_error("cannot write to standard output");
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
  if (loaded.graph.lacks_plugins) {
    std::cerr << name << " cannot be checked in full without --load-plugins.\n";
    return bad_input;
  }
  std::cout << (loaded.diagnostics.empty()
                    ? name + " is sound.\n"
                    : fmt::format("{} can run, but has {}.\n", name, warnings));
  return 0;
}

/// The graph's model of that name, or else the type.
std::string describe(const Arguments& arguments, const Graph& graph) {
  const int index = index_of(graph.models, arguments.described);
  const Catalog& catalog = Registry::instance().catalog;
  if (index < 0) return describe_type(catalog, arguments.described, names_of(graph.models));
  const GraphModel& model = graph.models[index];
  const bool has_own_code = model.spec == nullptr ? graph.lacks_plugins : model.spec->open;
  if (has_own_code && !arguments.load.loads_plugins) {
    throw InputError(
        fmt::format("building the model {} runs its code; if you trust that, add --load-plugins",
                    in_quotes(model.name)));
  }
  const auto is_missing = [&](const OptionSpec& option) {
    return !option.optional && !model.options.has(option.name);
  };
  if (model.spec == nullptr || std::ranges::any_of(model.spec->options, is_missing))
    throw InputError(
        fmt::format("the model {} cannot be built as it is declared", in_quotes(model.name)));
  return model_tree(*build_model(model, graph.seed), model);
}

std::string answer(const Arguments& arguments, const Graph& graph) {
  const Catalog& catalog = Registry::instance().catalog;
  switch (arguments.action) {
    case Action::list:
      return list_types(catalog) + "Recipes:\n" +
             in_columns({{listed(recipe_names(recipe_folder()))}}) +
             "\nflowrun --describe TYPE and flowrun RECIPE --help say more.\n";
    case Action::describe:
      return describe(arguments, graph);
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

/// `settings` get the run folder that the command turns out to mean.
LoadResult open_for(const Arguments& arguments, RunSettings& settings) {
  if (arguments.load.file.empty()) return {};
  return arguments.action == Action::run ? open_run(arguments.load, settings)
                                         : open_graph(arguments.load);
}

int run(const Arguments& arguments, const Graph& graph, const RunSettings& settings,
        const std::optional<Job>& job) {
  keep_freed_memory();
  const Prerequisites first = train_prerequisites(graph, settings, !job || job->place.rank == 0);
  if (first.status != 0) return first.status;
  if (settings.ranks > 0 && !job) return launch_ranks(settings.ranks, arguments.words);
  if (!first.overrides.empty()) {
    Arguments with_weights = arguments;
    std::ranges::copy(first.overrides, std::back_inserter(with_weights.load.implied));
    RunSettings found = arguments.run;
    const LoadResult loaded = open_for(with_weights, found);
    if (loaded.ok()) return run(with_weights, loaded.graph, found, job);
    print_diagnostics(loaded.diagnostics);
    return bad_input;
  }
  if (!job) return run_graph(graph, settings);
  if (settings.ranks > 0 && !job->launched_by_flowrun)
    throw InputError("torchrun or srun has started the ranks already; leave out --ranks");
  return work_in_group(*job, settings.rank_timeout,
                       [&](Ranks& ranks) { return run_graph(graph, settings, ranks); });
}

int print_answer(const Arguments& arguments, const LoadResult& loaded) {
  // A graph with mistakes is when help is most wanted.
  const bool builds_a_model = arguments.action == Action::describe &&
                              index_of(loaded.graph.models, arguments.described) >= 0;
  if (loaded.ok() || (!loaded.graph.params.empty() && !builds_a_model))
    std::cout << fitted(answer(arguments, loaded.graph));
  expect_output_written();
  return loaded.ok() ? 0 : bad_input;
}

int act_on_graph(Arguments arguments) {
  std::optional<Parent> parent;
  if (!arguments.run.from.empty()) parent = take_after_parent(arguments.load, arguments.run);
  // Before the graph loads, which may run a user's code that prints.
  if (arguments.action == Action::run && holds(arguments.load.overrides, "output=-"))
    reserve_standard_output();
  RunSettings settings = arguments.run;
  const LoadResult loaded = open_for(arguments, settings);
  const std::optional<Job> job = arguments.action == Action::run ? job_from() : std::nullopt;
  const bool said_elsewhere = job && (job->launched_by_flowrun || job->place.rank > 0);
  if (!said_elsewhere || !loaded.ok()) print_diagnostics(loaded.diagnostics);
  if (arguments.action == Action::check) return report_check(loaded, arguments.load.file);
  if (arguments.action != Action::run) return print_answer(arguments, loaded);
  if (!loaded.ok()) return bad_input;
  for (const std::string& notice : loaded.graph.notices) {
    if (!said_elsewhere) std::cout << fitted(printable(notice)) << '\n' << std::flush;
  }
  catch_stop_signals(/*quietly=*/said_elsewhere);
  std::optional<BranchStart> branch;
  if (parent && settings.inspect.empty() && (!job || job->place.rank == 0))
    branch.emplace(*parent, settings.out);
  const int status = run(arguments, loaded.graph, settings, job);
  // A training keeps its results in its folder. Other flows may have only printed theirs.
  if (!choose_flow(loaded.graph, settings).trains || settings.benchmark != BenchmarkPart::none ||
      !settings.inspect.empty())
    expect_output_written();
  return status;
}

int act(const Arguments& arguments) {
  const RunSettings& settings = arguments.run;
  if (arguments.action == Action::compare) {
    compare_runs(arguments.compared, settings.out,
                 comparison_writer(arguments.compared, settings.overwrite));
    expect_output_written();
    return 0;
  }
  const bool runs = arguments.action == Action::run;
  if ((runs || arguments.action == Action::check) && arguments.load.file.empty() &&
      settings.from.empty())
    throw InputError("a graph is required: a file, or a recipe as in 'flowrun encodec'");
  const bool sweeps = runs && !arguments.sweeps.empty();
  if (const std::optional<Job> job = runs ? job_from() : std::nullopt;
      job && (sweeps || !settings.inspect.empty()))
    throw InputError("--sweep and --inspect run in one process, and not under torchrun or srun");
  return sweeps ? run_sweep(arguments) : act_on_graph(arguments);
}

}  // namespace
}  // namespace flowrun

int main(int argc, char** argv) {
  try {
    const auto arguments = flowrun::parse_arguments(argc, argv);
    return arguments ? flowrun::act(*arguments) : 0;
  } catch (const std::exception& error) {
    const std::string message = flowrun::printable_lines(flowrun::plain_message(error));
    std::cerr << flowrun::fitted("error: " + message, flowrun::Channel::errors) << '\n';
    return flowrun::exit_status_of(error);
  }
}
