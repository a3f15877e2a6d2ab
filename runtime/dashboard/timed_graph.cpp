#include "runtime/dashboard/timed_graph.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "core/draw/dot.h"
#include "core/draw/draw_options.h"
#include "core/draw/graphviz.h"
#include "core/subprocess.h"

namespace flowrun {

TimedGraph draw_timed_graph(const Graph& graph, const std::string& timings) {
  // Graphviz can take minutes over a large graph, and checkpoints wait in the same lane.
  constexpr std::size_t most_nodes = 300;
  constexpr std::chrono::seconds patience(5);
  try {
    const auto measured = nlohmann::json::parse(timings);
    DrawOptions options;
    options.flow = measured.at("flow").get<std::string>();
    options.steps = measured.at("steps").get<std::int64_t>();
    options.run_seconds = measured.at("seconds").get<double>();
    const GraphFlow* flow = graph.find_flow(options.flow);
    if (flow != nullptr && flow->nodes.size() > most_nodes) {
      return {.why_not =
                  fmt::format("the flow has over {} nodes; `graphdot --run` draws it", most_nodes)};
    }
    for (const nlohmann::json& node : measured.at("nodes")) {
      const std::string name =
          node.at("flow").get<std::string>() + "." + node.at("node").get<std::string>();
      options.seconds[name] += node.at("working_s").get<double>();
    }
    return {.svg = render_with_graphviz(draw_dot(graph, options), "svg", patience)};
  } catch (const TimedOut& error) {
    return {.why_not = fmt::format("Graphviz's {}; `graphdot --run` draws it", error.what()),
            .too_slow = true};
  } catch (const std::exception& error) {
    return {.why_not = error.what()};
  }
}

}  // namespace flowrun
