#include <fmt/format.h>

#include "core/check/options.h"
#include "core/expand/nodes.h"
#include "core/limits.h"
#include "core/read/table.h"

namespace flowrun {

bool NodeExpander::repeats(const Literal& table, const Literal::Entry& subgraph) {
  return table.find("repeat") != nullptr &&
         find_entry(subgraph.value.find("params"), "repeat") == nullptr;
}

std::int64_t NodeExpander::read_rounds(const Literal& table, const Site& outer,
                                       const Place& place) {
  const OptionSpec spec{"repeat", OptionKind::integer, "How often the subgraph runs in a step.", 1,
                        between(1, limits::rounds)};
  const Literal rounds = read_option(table, spec, place).value_or(1);
  if (rounds.as<std::int64_t>() * outer.rounds <= std::int64_t{limits::rounds})
    return rounds.as<std::int64_t>();
  load_.report.error(
      rounds.where,
      fmt::format("with the repeats around it, this makes more than {} rounds", limits::rounds),
      "repeat less often, or spread the rounds over several steps");
  return 1;
}

std::size_t NodeExpander::open_loop(std::int64_t rounds, const Literal::Entry& subgraph,
                                    const Site& inner, const Place& place) {
  // The dot keeps its name apart from those of the inputs.
  const int counter =
      append(carrier(inner.prefix + "repeat.index", Expr::constant(0), place.where), inner.gate);
  const Literal* inputs = subgraph.value.find("inputs");
  const auto is_free = [&](const std::string& name) {
    for (const Literal& input : inputs != nullptr ? one_or_many(*inputs) : Literal::List{}) {
      if (input.str() == Literal(name).str()) return false;
    }
    return !holds(inner.scope.names(), name);
  };
  if (is_free("index")) inner.scope.define("index", Symbol::of_node(counter));
  if (is_free("count")) inner.scope.define("count", {.ports = {{"value", Expr::constant(rounds)}}});
  draft_.flow.loops.push_back({.name = place.path[1],
                               .first = counter + 1,
                               .end = counter + 1,
                               .counter = counter,
                               .rounds = rounds,
                               .where = place.where});
  return draft_.flow.loops.size() - 1;
}

void NodeExpander::close_loop(std::size_t loop, const Site& inner) {
  const std::vector<GraphNode>& nodes = draft_.flow.nodes;
  GraphLoop& closed = draft_.flow.loops[loop];
  closed.end = static_cast<int>(nodes.size());
  const std::string outputs = inner.prefix + "out.";
  for (int from = closed.first; from < closed.end; ++from) {
    if (!nodes[from].name.starts_with(outputs)) continue;
    const int to = index_of(nodes, inner.prefix + "in." + nodes[from].name.substr(outputs.size()));
    if (to >= 0) closed.carried.push_back({from, to});
  }
}

}  // namespace flowrun
