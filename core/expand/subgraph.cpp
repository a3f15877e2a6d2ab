#include <fmt/format.h>
#include <fmt/ranges.h>

#include "core/check/conditions.h"
#include "core/check/node.h"
#include "core/check/options.h"
#include "core/check/values.h"
#include "core/expand/nodes.h"
#include "core/limits.h"
#include "core/read/table.h"
#include "core/read/words.h"
#include "core/text.h"

namespace flowrun {
namespace {

/// Reading it twice is the same as reading it once, wherever in the step.
bool is_trivial(const Expr& expr) {
  return expr.kind == Expr::Kind::constant || expr.kind == Expr::Kind::wire ||
         expr.kind == Expr::Kind::clock;
}

std::vector<std::string> input_names(const Literal::Entry& subgraph, const NodeScope& inner,
                                     Report& report) {
  std::vector<std::string> names;
  const Literal* inputs = subgraph.value.find("inputs");
  for (const Literal& input : inputs != nullptr ? one_or_many(*inputs) : Literal::List{}) {
    if (!checked_value(input, {"an input's name", OptionKind::text}, report)) continue;
    const auto& name = input.as<std::string>();
    check_name(name, input.where, "an input", run_words, report);
    if (holds(names, name) || holds(inner.names(), name)) {
      report.error(
          input.where,
          fmt::format("{} has another input or node named {}", subgraph.key, in_quotes(name)),
          "rename one of them");
    }
    if (!holds(names, name)) names.push_back(name);
  }
  return names;
}

/// Whether the subgraph has such an output, as far as can be told before it is expanded.
bool may_yield(const Literal::Entry& subgraph, const std::string& output) {
  const Literal* outputs = subgraph.value.find("outputs");
  return outputs != nullptr && (!outputs->is<Literal::Table>() || outputs->find(output) != nullptr);
}

/// The nodes that must have run for the symbol to have its outputs.
std::vector<int> producers_of(const std::vector<FlowOutput>& ports, const GraphFlow& flow) {
  std::set<int> producers;
  for (const FlowOutput& port : ports) {
    if (port.expr.kind == Expr::Kind::wire && flow.nodes[port.expr.index].otherwise.empty())
      producers.insert(port.expr.index);
  }
  return {producers.begin(), producers.end()};
}

}  // namespace

Symbol NodeExpander::instantiate(const Literal& table, const Literal::Entry& subgraph,
                                 const Site& outer, const Place& place) {
  Report& report = load_.report;
  if (holds(open_subgraphs_, subgraph.key)) {
    report.error(place.where,
                 fmt::format("the subgraph uses itself: {} -> {}",
                             fmt::join(open_subgraphs_, " -> "), subgraph.key),
                 "break the cycle, or rename the subgraph if a node type of that name is meant");
    return Symbol::of_mistake();
  }
  if (open_subgraphs_.size() >= limits::subgraph_depth) {
    report.fatal(place.where,
                 fmt::format("subgraphs nest more than {} deep", limits::subgraph_depth));
  }
  report.spend(subgraph.value.bytes(), place.where);
  if (!expect_table(subgraph.value, "the subgraph " + in_quotes(subgraph.key), report))
    return Symbol::of_mistake();
  if (!check_keys(subgraph.value, {"help", "params", "inputs", "outputs"},
                  "key of a subgraph named", report)
           .empty())
    return Symbol::of_mistake();
  Params params(report, &load_.params);
  if (!declare_params(table, subgraph, place, params)) return Symbol::of_mistake();
  draft_.flow.uses.push_back({place.path[1], subgraph.key});
  NodeScope scope(draft_, node_names(load_.document, subgraph.key));
  const bool loops = repeats(table, subgraph);
  const std::int64_t rounds = loops ? read_rounds(table, outer, place) : 1;
  const Site inner{
      subgraph.key,         place.path[1] + "/", scope, params, open_gate(table, outer, place),
      outer.rounds * rounds};
  connect_inputs(table, subgraph, outer, inner, place);
  const std::size_t loop = loops ? open_loop(rounds, subgraph, inner, place) : 0;
  open_subgraphs_.push_back(subgraph.key);
  expand(inner);
  open_subgraphs_.pop_back();
  Symbol symbol = connect_outputs(table, subgraph, outer, inner, place);
  if (loops) close_loop(loop, inner);
  return symbol;
}

bool NodeExpander::declare_params(const Literal& table, const Literal::Entry& subgraph,
                                  const Place& place, Params& params) {
  Report& report = load_.report;
  const Literal* declared = subgraph.value.find("params");
  if (declared != nullptr && !expect_table(*declared, "params", report)) return false;
  std::vector<std::string> allowed = keys_of(declared);
  allowed.insert(allowed.end(), node_keys.begin(), node_keys.end());
  if (!holds(allowed, "repeat")) allowed.emplace_back("repeat");
  const auto meant =
      check_keys(table, allowed, fmt::format("param of {} named", subgraph.key), report);
  for (const Literal::Entry& entry : entries_of(declared)) {
    if (!check_name(entry.key, entry.key_where, "a subgraph's param", node_keys, report))
      return false;
    ParamSpec spec = read_param_spec(entry, report);
    if (holds(meant, entry.key) && spec.default_value.is<Literal::None>()) return false;
    spec.where = place.where;
    params.declare(std::move(spec), table.find(entry.key), &place.params);
  }
  for (const Literal::Entry& entry : entries_of(declared)) params.value_of(entry.key);
  return true;
}

int NodeExpander::open_gate(const Literal& table, const Site& outer, const Place& place) {
  GraphNode conditions;
  read_conditions(table, outer.scope, place, conditions);
  if (!conditions.when && !conditions.every && conditions.needs.empty()) return outer.gate;
  GraphNode gate = carrier(place.path[1] + "/if.runs", Expr::constant(true), place.where);
  gate.when = std::move(conditions.when);
  gate.every = std::move(conditions.every);
  gate.needs = std::move(conditions.needs);
  return append(std::move(gate), outer.gate);
}

void NodeExpander::connect_inputs(const Literal& table, const Literal::Entry& subgraph,
                                  const Site& outer, const Site& inner, const Place& place) {
  Report& report = load_.report;
  const std::vector<std::string> names = input_names(subgraph, inner.scope, report);
  const std::optional<Literal> wires =
      read_inputs(table, names.empty() ? "value" : names[0], place);
  const bool sound =
      wires &&
      check_keys(*wires, names, fmt::format("input of {} named", subgraph.key), report).empty();
  for (const std::string& name : names) {
    inner.scope.define(name, Symbol::of_mistake());
    const Literal* written = wires ? wires->find(name) : nullptr;
    // A loop changes such an input from round to round, so it needs a node of its own.
    const bool carried = repeats(table, subgraph) && may_yield(subgraph, name);
    if (written == nullptr) {
      if (sound)
        report.error(place.where, fmt::format("{} needs the input '{}'", subgraph.key, name),
                     fmt::format("add in.{} = \"...\"", name));
    } else if (const Symbol* whole = carried ? nullptr : outer.scope.bare(*written)) {
      Symbol symbol = *whole;
      if (!symbol.origin.source) symbol.origin = written->where;
      inner.scope.define(name, std::move(symbol));
    } else if (std::optional<Expr> expr = outer.scope.bind(*written, place)) {
      Symbol symbol{.ports = {{"value", *expr}}, .origin = written->where};
      symbol.needs = producers_of(symbol.ports, draft_.flow);
      if (carried || !is_trivial(*expr))
        symbol = Symbol::of_node(
            append(carrier(inner.prefix + "in." + name, *expr, written->where), inner.gate));
      inner.scope.define(name, std::move(symbol));
    }
  }
}

Symbol NodeExpander::connect_outputs(const Literal& table, const Literal::Entry& subgraph,
                                     const Site& outer, const Site& inner, const Place& place) {
  const Place inside{load_, inner.params, place.path, subgraph.key_where};
  const auto written = inside.read(subgraph.value, "outputs", Splice::expression);
  auto ports = written ? inner.scope.bind_outputs(*written, inside) : std::nullopt;
  if (!ports) return Symbol::of_mistake();
  for (const FlowOutput& port : *ports) load_.report.spend(port.expr.str().size(), place.where);
  const auto otherwise = read_otherwise(table, names_of(*ports), outer.scope, place);
  // An inner node's own `otherwise` must not show while the whole instance is skipped.
  const bool guarded = inner.gate != outer.gate || !otherwise.empty() || repeats(table, subgraph);
  Symbol symbol;
  const Symbol* whole = inner.scope.bare(*written);
  if (whole != nullptr && !guarded) symbol.node = whole->node;
  for (std::size_t i = 0; i < ports->size(); ++i) {
    FlowOutput& port = (*ports)[i];
    if (!guarded && is_trivial(port.expr)) continue;
    GraphNode node = carrier(inner.prefix + "out." + port.name, port.expr, written->where);
    if (!otherwise.empty() && otherwise[i]) node.otherwise = {otherwise[i]};
    const int index = append(std::move(node), inner.gate);
    port.expr = wire_to(draft_.flow, index, 0);
    symbol.needs.push_back(index);
  }
  if (!guarded) symbol.needs = producers_of(*ports, draft_.flow);
  if (inner.gate != outer.gate) symbol.needs.push_back(inner.gate);
  if (symbol.node < 0) symbol.ports = std::move(*ports);
  return symbol;
}

GraphNode NodeExpander::carrier(std::string name, Expr expr, const Location& where) const {
  const auto spec = load_.catalog.nodes.find("expr");
  if (spec == load_.catalog.nodes.end())
    load_.report.fatal(where, "subgraphs need the node type 'expr', which is missing");
  GraphNode node{
      .name = std::move(name), .spec = &spec->second, .outputs = {"value"}, .where = where};
  node.options =
      read_options({}, {spec->first, spec->second.options, {}}, {load_, load_.params, {}, where});
  node.wires.push_back({.port = "value", .expr = std::move(expr), .where = where});
  return node;
}

}  // namespace flowrun
