#include "tools/flowrun/arguments.h"

#include <CLI/CLI.hpp>
#include <iostream>

#include "core/describe/phrases.h"
#include "core/text.h"

namespace flowrun {
namespace {

std::string is_given(const std::string& name) { return name.empty() ? "it is empty" : ""; }

void declare_run_options(CLI::App& app, Arguments& arguments) {
  constexpr int most_threads = 1024;
  constexpr int most_ranks = 64;
  RunSettings& run = arguments.run;
  app.add_option("graph", arguments.load.file, "A graph file, or a recipe such as encodec")
      ->type_name("GRAPH");
  app.add_option("settings", arguments.load.overrides,
                 "A param (batch=8), or any key by its path (train.load.seconds=2)")
      ->type_name("NAME=VALUE");
  app.add_option("--preset", arguments.load.preset, "A named set of params")->type_name("NAME");
  app.add_option("--flow", run.flow, "The flow to run [train]")->type_name("NAME");
  app.add_option("--out", run.out, "The run folder [runs/<graph>, or runs/<graph>-<preset>]")
      ->check(is_given)
      ->type_name("DIR");
  app.add_option("--device", run.device, "cpu, cuda or cuda:N [cuda if there is one]")
      ->type_name("NAME");
  app.add_option("--threads", run.threads, "Compute threads [one for each core]")
      ->check(CLI::Range(1, most_threads).description(""))
      ->type_name("N");
  app.add_option("--data-threads", run.data_threads,
                 "Threads that prepare data [one for each core]")
      ->check(CLI::Range(1, most_threads).description(""))
      ->type_name("N");
  app.add_option("--ranks", run.ranks, "Train in N processes on this machine, one for each GPU")
      ->check(CLI::Range(1, most_ranks).description(""))
      ->type_name("N");
  app.add_option("--rank-timeout", run.rank_timeout, "End the job if a rank stalls this long [600]")
      ->check(CLI::Range(1.0, 1e6).description(""))
      ->type_name("SECONDS");
  app.add_flag("--deterministic", run.deterministic,
               "On a GPU, use only kernels that give the same bits each time");
  app.add_flag_callback(
      "--no-tf32", [&run] { run.tf32 = false; }, "On a GPU, multiply in full float32");
  app.add_flag("--serial", run.serial, "Run node after node on one thread; gives the same bits");
  app.add_option_function<std::int64_t>(
         "--stop-at", [&run](std::int64_t step) { run.stop_at = step; },
         "Save and pause after this step")
      ->check(CLI::NonNegativeNumber.description(""))
      ->type_name("STEP");
  app.add_flag("--accept-changes", run.accept_changes,
               "Go on although the graph, the data or the weights are not what the run had");
  app.add_flag("--overwrite", run.overwrite,
               "Let results replace files that this command did not write");
  app.add_option("--trace", run.trace, "Write a trace for Perfetto or chrome://tracing")
      ->type_name("FILE");
  const std::map<std::string, BenchmarkPart> parts{{"data", BenchmarkPart::data},
                                                   {"step", BenchmarkPart::step},
                                                   {"both", BenchmarkPart::both},
                                                   {"all", BenchmarkPart::all}};
  app.add_flag("--benchmark{all}", run.benchmark,
               "Measure steady throughput and save nothing; =data, =step or =both for one part")
      ->transform(CLI::CheckedTransformer(parts).description(""));
}

void declare_experiments(CLI::App& app, Arguments& arguments) {
  const std::string group = "Experiments";
  RunSettings& run = arguments.run;
  app.add_option("--from", run.from, "Branch a new run in --out from this checkpoint")
      ->check(is_given)
      ->type_name("CHECKPOINT")
      ->excludes("--benchmark")
      ->group(group);
  app.add_option("--sweep", arguments.sweeps, "A run for each value; repeat it for a grid")
      ->allow_extra_args(false)
      ->type_name("NAME=A,B")
      ->excludes("--benchmark", "--trace")
      ->group(group);
  app.add_option("--inspect", run.inspect, "Print what a node or layer yields; train nothing")
      ->allow_extra_args(false)
      ->check(is_given)
      ->type_name("NAME")
      ->excludes("--benchmark", "--trace", "--sweep", "--ranks", "--stop-at")
      ->group(group);
  app.add_option_function<std::int64_t>(
         "--at", [&run](std::int64_t step) { run.inspect_at = step; }, "Inspect this step, from 1")
      ->check(CLI::Range(std::int64_t{1}, std::int64_t{1} << 53).description(""))
      ->type_name("STEP")
      ->needs("--inspect")
      ->group(group);
  app.add_option("--save", run.inspect_into, "Save the inspected tensors as .safetensors")
      ->check(is_given)
      ->type_name("FILE")
      ->needs("--inspect")
      ->group(group);
  app.add_option("--compare", arguments.compared, "Compare runs; --out gets a page of them")
      ->type_name("RUN")
      ->excludes("graph", "--from", "--sweep", "--inspect")
      ->group(group);
}

void declare_actions(CLI::App& app, Arguments& arguments) {
  using Action = Arguments::Action;
  const std::string group = "Instead of running";
  const auto add = [&](const std::string& flag, Action action, const std::string& help) {
    app.add_flag_callback(
           flag, [&arguments, action] { arguments.action = action; }, help)
        ->group(group);
  };
  add("--check", Action::check, "Report every mistake in the graph");
  app.add_flag("--load-plugins", arguments.load.loads_plugins,
               "Run the code of the graph's plugins, to know their types")
      ->group(group);
  add("--list", Action::list,
      "List the types of nodes, models, optimizers and layers, and the recipes");
  app.add_option_function<std::string>(
         "--describe",
         [&arguments](const std::string& type) {
           arguments.action = Action::describe;
           arguments.described = type;
         },
         "Print a type's ports and options, or the layers of a model of the graph")
      ->type_name("NAME")
      ->group(group);
  add("--reference", Action::reference, "Print every type's ports and options, as Markdown");
  add("--schema", Action::schema, "Print a JSON Schema of graph files, for editors");
  add("-h,--help", Action::help, "Print this; after a graph, its params, presets and flows");
  app.set_version_flag("--version", "flowrun " FLOWRUN_VERSION, "Print the version")->group(group);
}

/// CLI11's own help does not fit a terminal.
std::string usage_of(const CLI::App& app) {
  std::string text =
      "Runs a flow of a graph file.\nUsage: flowrun GRAPH [NAME=VALUE ...] [OPTIONS]\n";
  for (const std::string& group : app.get_groups()) {
    TextRows rows;
    for (const CLI::Option* option : app.get_options()) {
      if (option->get_group() != group) continue;
      const std::string name = option->get_positional() ? "" : option->get_name() + " ";
      const std::string value = option->get_items_expected_max() > 0 ? option->get_type_name() : "";
      rows.push_back({name + value.substr(0, value.find(':')), option->get_description()});
    }
    text += "\n" + group + ":\n" + in_columns(rows);
  }
  return text +
         "\nThe same command again resumes the run.\n"
         "Exit status: 0 done, 1 failed while running, 2 bad graph, arguments or data,\n"
         "128+n stopped by signal n.\n";
}

}  // namespace

std::optional<Arguments> parse_arguments(int argc, char** argv) {
  CLI::App app;
  Arguments arguments;
  arguments.load.loads_plugins = false;
  app.set_help_flag();
  declare_run_options(app, arguments);
  declare_experiments(app, arguments);
  declare_actions(app, arguments);
  arguments.usage = usage_of(app);
  arguments.words.assign(argv, argv + argc);
  try {
    app.parse(argc, argv);
  } catch (const CLI::CallForVersion& version) {
    std::cout << version.what() << '\n';
    return std::nullopt;
  } catch (const CLI::ParseError& error) {
    throw InputError(printable(error.what()) + "; flowrun --help lists the options");
  }
  // A branch may leave out its graph, and the first of its settings then stands in that place.
  if (LoadRequest& load = arguments.load; !arguments.run.from.empty() &&
                                          load.file.string().find('=') != std::string::npos &&
                                          !is_regular_file(load.file))
    load.overrides.insert(load.overrides.begin(), std::exchange(load.file, {}));
  if (!arguments.compared.empty()) arguments.action = Arguments::Action::compare;
  if (!arguments.run.inspect.empty()) arguments.run.serial = true;
  arguments.load.flow = arguments.run.flow;
  arguments.load.only_to_inspect = arguments.action != Arguments::Action::run;
  arguments.load.loads_plugins = arguments.load.loads_plugins || !arguments.load.only_to_inspect;
  arguments.load.accept_changes = arguments.run.accept_changes;
  arguments.load.implies_preset = arguments.action != Arguments::Action::help;
  return arguments;
}

}  // namespace flowrun
