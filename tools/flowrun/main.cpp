#include <CLI/CLI.hpp>
#include <iostream>

#include "core/load.h"
#include "core/text.h"
#include "runtime/exec/memory.h"
#include "runtime/exec/node_error.h"
#include "runtime/registry.h"
#include "runtime/run/run.h"
#include "runtime/run/signals.h"

namespace flowrun {
namespace {

struct Arguments {
  LoadRequest load;
  RunSettings run;
  bool check = false;
};

void declare_arguments(CLI::App& app, Arguments& arguments) {
  constexpr int most_threads = 1024;
  RunSettings& run = arguments.run;
  app.set_version_flag("--version", "flowrun " FLOWRUN_VERSION);
  app.add_option("graph", arguments.load.file, "The graph file")->required()->type_name("FILE");
  app.add_option("settings", arguments.load.overrides,
                 "A param (batch=8), or any key by its path (train.load.seconds=2)")
      ->type_name("NAME=VALUE");
  app.add_option("--preset", arguments.load.preset, "A named set of params")->type_name("NAME");
  app.add_option("--flow", run.flow, "The flow to run [train]")->type_name("NAME");
  app.add_option("--out", run.out, "The run folder [runs/<graph>, or runs/<graph>-<preset>]")
      ->type_name("DIR");
  app.add_option("--device", run.device, "cpu, cuda or cuda:N [cuda if there is one]")
      ->type_name("NAME");
  app.add_option("--threads", run.threads, "Compute threads [one for each core]")
      ->check(CLI::Range(1, most_threads));
  app.add_option("--data-threads", run.data_threads,
                 "Threads that prepare data [one for each core, up to 8]")
      ->check(CLI::Range(1, most_threads));
  app.add_flag("--serial", run.serial, "Run node after node on one thread; gives the same bits");
  app.add_flag("--check", arguments.check, "Check the graph and run nothing");
  app.add_option_function<std::int64_t>(
         "--stop-at", [&run](std::int64_t step) { run.stop_at = step; },
         "Save and pause after this step")
      ->check(CLI::NonNegativeNumber.description(""))
      ->type_name("STEP");
  app.add_flag("--accept-changes", run.accept_changes,
               "Resume although the graph or the data changed in a way that alters the run");
  app.add_option("--trace", run.trace, "Write a trace for Perfetto or chrome://tracing")
      ->type_name("FILE");
  const std::map<std::string, BenchmarkPart> parts{{"data", BenchmarkPart::data},
                                                   {"step", BenchmarkPart::step},
                                                   {"both", BenchmarkPart::both},
                                                   {"all", BenchmarkPart::all}};
  app.add_flag("--benchmark{all}", run.benchmark,
               "Measure steady throughput and save nothing; =data, =step or =both for one part")
      ->transform(CLI::CheckedTransformer(parts).description(""));
  app.footer(
      "The same command again resumes the run.\n"
      "Exit status: 0 done, 1 failed while running, 2 bad graph, arguments or data, 128+n stopped "
      "by signal n.");
}

int load_and_run(Arguments& arguments) {
  arguments.load.flow = arguments.run.flow;
  arguments.load.only_to_inspect = arguments.check;
  const LoadResult loaded = load_graph(arguments.load, Registry::instance().catalog);
  for (const Diagnostic& diagnostic : loaded.diagnostics) std::cerr << diagnostic.str() << '\n';
  if (!loaded.ok()) return 2;
  if (arguments.check) {
    std::cout << printable(arguments.load.file.string()) << " is sound.\n";
    return 0;
  }
  for (const std::string& notice : loaded.graph.notices) std::cout << printable(notice) << '\n';
  keep_freed_memory();
  catch_stop_signals();
  return run_graph(loaded.graph, arguments.run);
}

}  // namespace
}  // namespace flowrun

int main(int argc, char** argv) {
  try {
    CLI::App app("Runs a flow of a graph file.", "flowrun");
    flowrun::Arguments arguments;
    flowrun::declare_arguments(app, arguments);
    try {
      app.parse(argc, argv);
    } catch (const CLI::ParseError& error) {
      return app.exit(error) == 0 ? 0 : 2;
    }
    return flowrun::load_and_run(arguments);
  } catch (const std::exception& error) {
    std::cerr << "error: " << flowrun::plain_message(error) << '\n';
    return flowrun::exit_status_of(error);
  }
}
