#include "core/expand/nodes.h"

#include <fmt/format.h>

#include <utility>

#include "core/check/node.h"
#include "core/check/options.h"
#include "core/expand/remains.h"
#include "core/limits.h"
#include "core/read/merge.h"
#include "core/read/words.h"
#include "core/text.h"

namespace flowrun {
namespace {

[[noreturn]] void refuse_node_count(const Location& where, Report& report) {
  report.fatal(where, fmt::format("the graph expands to more than {} nodes", limits::nodes),
               "look for subgraphs that use each other many times");
}

}  // namespace

std::vector<std::string> NodeExpander::node_names(const Literal& document,
                                                  const std::string& section) {
  std::vector<std::string> names = keys_of(document.find(section));
  std::erase_if(names, [](const std::string& name) { return name.find('/') != std::string::npos; });
  return names;
}

void NodeExpander::expand(const Site& site) {
  for (const Literal::Entry& entry : entries_of(load_.document.find(site.section))) {
    // In a flow, a name with a slash changes a node inside a subgraph.
    if (site.prefix.empty() && entry.key.find('/') != std::string::npos) continue;
    if (++tables_ > limits::nodes) refuse_node_count(entry.key_where, load_.report);
    const std::string outer =
        std::exchange(load_.report.node, draft_.flow.name + "." + site.prefix + entry.key);
    const int mistakes = load_.report.tally.mistakes;
    Symbol symbol = expand_table(entry, site);
    if (symbol.broken || load_.report.tally.mistakes > mistakes)
      keep_remains(entry, site.prefix, site.scope, symbol.broken, draft_.flow);
    if (symbol.broken) draft_.complete = false;
    site.scope.define(entry.key, std::move(symbol));
    load_.report.node = outer;
  }
}

Symbol NodeExpander::expand_table(const Literal::Entry& entry, const Site& site) {
  Report& report = load_.report;
  if (!entry.value.is<Literal::Table>()) {
    const std::string kind = site.prefix.empty() ? "flow" : "subgraph";
    report.error(
        entry.key_where,
        fmt::format("the node {} must be a table or an expression in quotes, not {}",
                    in_quotes(entry.key), entry.value.brief()),
        fmt::format("write [{1}.{2}] with keys below it; keys of the {0} itself go under [{0}.{1}]",
                    kind, site.section, entry.key));
    return Symbol::of_mistake();
  }
  if (!check_name(entry.key, entry.key_where, "a node", run_words, report)) {
    report.excused.insert(entry.key);
    return Symbol::of_mistake();
  }
  const Place place{
      load_, site.params, {draft_.flow.name, site.prefix + entry.key}, entry.key_where};
  Literal table = entry.value;
  const Literal::Entry* patch = find_entry(load_.document.find(draft_.flow.name), place.path[1]);
  if (!site.prefix.empty() && patch != nullptr) {
    draft_.patched.insert(patch->key);
    if (patch->value.is<std::string>()) {
      table = expr_node(patch->value);
    } else if (expect_table(patch->value, in_quotes(patch->key), report)) {
      merge_value(table, patch->value, report);
    }
  }
  report.spend(table.bytes(), entry.key_where);
  const Literal* subgraphs = load_.document.find("subgraph");
  std::vector<std::string> types = types_in(load_.catalog.nodes);
  for (const Literal::Entry& subgraph : entries_of(subgraphs)) types.push_back(subgraph.key);
  const auto type = read_type(table, "node", types, site.scope.names(), place);
  if (!type) return Symbol::of_mistake();
  // A subgraph wins, so that a new node type never changes the meaning of a graph.
  if (const Literal::Entry* subgraph = find_entry(subgraphs, *type))
    return instantiate(table, *subgraph, site, place);
  std::optional<GraphNode> node =
      check_node(table, load_.catalog.nodes.at(*type), site.scope, place);
  return node ? Symbol::of_node(append(std::move(*node), site.gate)) : Symbol::of_mistake();
}

int NodeExpander::append(GraphNode node, int gate) {
  if (draft_.flow.nodes.size() >= limits::nodes) refuse_node_count(node.where, load_.report);
  if (gate >= 0) node.needs.push_back(gate);
  draft_.flow.nodes.push_back(std::move(node));
  return static_cast<int>(draft_.flow.nodes.size()) - 1;
}

}  // namespace flowrun
