#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <iostream>

#include "core/check/options.h"
#include "core/draw/folding.h"
#include "core/load.h"
#include "core/read/table.h"
#include "core/terminal.h"
#include "core/text.h"
#include "runtime/run/open_graph.h"
#include "tools/graphdot/output.h"
#include "tools/graphdot/run_times.h"

namespace flowrun {
namespace {

constexpr int failed = 1;
constexpr int bad_input = 2;

constexpr const char* help_footer = R"(Examples:
  graphdot graphs/encodec.toml -o encodec.svg
  graphdot graphs/encodec.toml --flow train --unfold judge -o train.png
  graphdot graphs/encodec.toml --format mermaid
  graphdot --run runs/encodec-demo -o times.svg

SVG and PNG need Graphviz (sudo apt install graphviz); DOT and Mermaid do not.
A graph with errors is drawn too, with the bad nodes in red.
Exit status: 0 drawn; 2 a mistake in the graph or the arguments; 1 any other failure.)";

struct Command {
  std::string graph;
  std::string run;
  LoadRequest request{.only_to_inspect = true, .loads_plugins = false};
  DrawOptions options;
  DrawingOutput output;
  bool all_flows = false;
};

void declare_arguments(CLI::App& app, Command& command) {
  app.set_version_flag("--version", "graphdot " FLOWRUN_VERSION);
  app.footer(help_footer);
  CLI::Option* graph = app.add_option("graph", command.graph, "The graph file");
  app.add_option("settings", command.request.overrides,
                 "name=value sets a param, flow.node.key=value any key");
  CLI::Option* preset = app.add_option("--preset", command.request.preset, "A preset of the graph");
  app.add_option("--run", command.run, "Draw a run folder's graph, coloured by measured time")
      ->option_text("DIR")
      ->excludes(graph, preset);
  app.add_option("--flow", command.request.flow, "Draw only this flow");
  app.add_flag("--all-flows", command.all_flows,
               "Draw every flow; of more than three, only train and what it runs are drawn");
  app.add_option("--unfold", command.options.unfold,
                 "Show the nodes inside this subgraph; may be repeated")
      ->option_text("NAME")
      ->allow_extra_args(false)
      ->delimiter(',');
  app.add_flag("--unfold-all", command.options.unfold_all, "Show the nodes inside all subgraphs");
  app.add_option("-o,--output", command.output.file, "Write a .dot, .mmd, .svg or .png file")
      ->option_text("FILE");
  app.add_flag("--overwrite", command.output.overwrite,
               "Replace that file even if it is no drawing of this graph");
  app.add_flag("--load-plugins", command.request.loads_plugins,
               "Run the code of the graph's plugins, to know their types");
  app.add_option("--format", command.output.format,
                 "dot, mermaid, svg or png; by default what -o ends in, or else dot")
      ->option_text("FORMAT")
      ->check(CLI::IsMember({"dot", "mermaid", "svg", "png"}));
}

void check_unfolded_names(const Graph& graph, const std::vector<std::string>& names) {
  std::vector<std::string> known;
  for (const GraphFlow& flow : graph.flows) {
    for (const SubgraphUse& use : flow.uses) {
      for (const std::string& name : draw::names_to_unfold(use, flow)) {
        if (!holds(known, name)) known.push_back(name);
      }
    }
  }
  for (const std::string& name : names) {
    if (holds(known, name)) continue;
    throw InputError(fmt::format("there is no subgraph {} to unfold; {}", in_quotes(name),
                                 known.empty() ? "the graph uses none" : suggestion(name, known)));
  }
}

/// Of many flows, keeps the training and what it evaluates, and names the others in the title.
void leave_out_side_flows(Graph& graph) {
  constexpr std::size_t few = 3;
  if (graph.flows.size() <= few || graph.find_flow("train") == nullptr) return;
  std::vector<std::string> kept = {"train"};
  for (std::size_t next = 0; next < kept.size(); ++next) {
    for (const GraphNode& node : graph.find_flow(kept[next])->nodes) {
      for (const std::string& flow : options_of_kind(node, OptionKind::flow)) {
        if (!holds(kept, flow)) kept.push_back(flow);
      }
    }
  }
  std::vector<std::string> others = names_of(graph.flows);
  std::erase_if(others, [&](const std::string& flow) { return holds(kept, flow); });
  std::erase_if(graph.flows, [&](const GraphFlow& flow) { return holds(others, flow.name); });
  if (!others.empty()) graph.name += fmt::format(" (not drawn: {})", listed(others));
}

/// "encodec-demo" for "runs/encodec-demo/", and for "." inside it.
std::string run_name(const std::filesystem::path& folder) {
  return std::filesystem::canonical(folder).filename();
}

int draw_graph(Command command) {
  if (command.graph.empty() && command.run.empty())
    throw InputError("a graph is required, or --run DIR; --help says more");
  if (command.output.format.empty()) command.output.format = format_of_file(command.output.file);
  LoadRequest& request = command.request;
  DrawOptions& options = command.options;
  request.file = command.graph;
  if (!command.run.empty()) {
    read_run_times(command.run, options);
    request.file = std::filesystem::path(command.run) / "graph.toml";
  }
  LoadResult result = open_graph(request);
  print_diagnostics(result.diagnostics);
  Graph& graph = result.graph;
  if (request.flow.empty() ? graph.flows.empty() : graph.find_flow(request.flow) == nullptr)
    return bad_input;
  if (result.ok()) check_unfolded_names(graph, options.unfold);
  if (!command.run.empty()) graph.name = run_name(command.run);
  if (result.ok() && request.flow.empty() && !command.all_flows) leave_out_side_flows(graph);
  options.flow = request.flow;
  options.diagnostics = result.diagnostics;
  write_drawing(graph, options, command.output);
  return result.ok() ? 0 : bad_input;
}

int run_graphdot(int argc, char** argv) {
  CLI::App app("Draws a flowrun graph, without data or a GPU. Prints DOT unless told otherwise.",
               "graphdot");
  Command command;
  declare_arguments(app, command);
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : bad_input;
  }
  return draw_graph(std::move(command));
}

}  // namespace
}  // namespace flowrun

int main(int argc, char** argv) {
  try {
    return flowrun::run_graphdot(argc, argv);
  } catch (const std::exception& error) {
    std::cerr << "graphdot: " << flowrun::printable(error.what()) << '\n';
    return dynamic_cast<const flowrun::InputError*>(&error) != nullptr ? flowrun::bad_input
                                                                       : flowrun::failed;
  }
}
