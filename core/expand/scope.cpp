#include "core/expand/scope.h"

#include <fmt/format.h>

#include <algorithm>

#include "core/read/table.h"
#include "core/text.h"

namespace flowrun {

Expr wire_to(const GraphFlow& flow, int node, int port) {
  const GraphNode& source = flow.nodes[node];
  return {.kind = Expr::Kind::wire,

          .name = source.name + "." + source.outputs[port],
          .index = node,
          .port = port};
}

const Symbol* NodeScope::find(const std::string& name, const Location& where, const Place& place) {
  Report& report = place.load.report;
  const auto found = symbols_.find(name);
  if (found != symbols_.end() && !found->second.broken) {
    draft_.mentioned.insert(found->second.node);
    return &found->second;
  }
  if (found != symbols_.end() || report.excused.contains(name)) {
    report.follow_up();
  } else if (holds(names_, name)) {
    report.error(
        where, in_quotes(name) + " is not above this node, and a node reads only nodes above it",
        fmt::format(
            "move {} up; a node added to an extended graph goes last unless it has after = \"...\"",
            in_quotes(name)));
  } else {
    std::vector<std::string> known;
    for (const auto& symbol : symbols_) known.push_back(symbol.first);
    report_unknown_name(name, where, std::move(known), place);
  }
  return nullptr;
}

const Symbol* NodeScope::bare(const Literal& written) {
  const auto found =
      written.is<std::string>() ? symbols_.find(written.as<std::string>()) : symbols_.end();
  if (found == symbols_.end() || found->second.broken) return nullptr;
  draft_.mentioned.insert(found->second.node);
  return &found->second;
}

std::optional<Expr> NodeScope::bind(const Literal& written, const Place& place) {
  return bind_expr(written, Reads::nodes, place,
                   {.has = [&](const std::string& name) { return symbols_.contains(name); },
                    .bind = [&](const std::string& name, const Location& where,
                                bool is_read) { return bind_name(name, where, is_read, place); }});
}

Expr NodeScope::read_port(const Symbol& symbol, int port, const Location& where) const {
  Expr read = symbol.node < 0 ? symbol.ports[port].expr : wire_to(draft_.flow, symbol.node, port);
  read.value.where = symbol.origin.source ? symbol.origin : where;
  return read;
}

std::vector<std::string> NodeScope::port_names(const Symbol& symbol) const {
  return symbol.node < 0 ? names_of(symbol.ports) : draft_.flow.nodes[symbol.node].outputs;
}

std::vector<FlowOutput> NodeScope::ports_of(const Symbol& symbol, const Location& where) const {
  std::vector<FlowOutput> ports;
  for (const std::string& name : port_names(symbol)) {
    ports.push_back({name, read_port(symbol, static_cast<int>(ports.size()), where)});
  }
  return ports;
}

std::optional<std::vector<FlowOutput>> NodeScope::bind_outputs(const Literal& written,
                                                               const Place& place) {
  if (written.is<Literal::None>()) return std::vector<FlowOutput>{};
  if (const Symbol* symbol = bare(written)) return ports_of(*symbol, written.where);
  const Literal table = written.is<Literal::Table>() ? written : Literal::Table{{"value", written}};
  std::vector<FlowOutput> outputs;
  for (const Literal::Entry& entry : entries_of(&table)) {
    if (auto expr = bind(entry.value, place)) outputs.push_back({entry.key, std::move(*expr)});
  }
  if (outputs.size() < entries_of(&table).size()) return std::nullopt;
  return outputs;
}

std::optional<Expr> NodeScope::bind_name(const std::string& name, const Location& where,
                                         bool is_read, const Place& place) {
  const std::size_t dot = name.find('.');
  const std::string head = name.substr(0, dot);
  const std::string port = dot == std::string::npos ? "" : name.substr(dot + 1);
  const Symbol* symbol = find(head, where, place);
  if (symbol == nullptr) return std::nullopt;
  GraphNode* node = symbol->node < 0 ? nullptr : &draft_.flow.nodes[symbol->node];
  const Outputs from = node != nullptr ? node->spec->outputs_from : Outputs::declared;
  const bool is_open = node != nullptr && (from == Outputs::on_demand || node->open_outputs);
  if (is_open && !is_read) return Expr::constant({});
  if (is_open && !port.empty() && !holds(node->outputs, port)) {
    node->outputs.push_back(port);
    if (!node->otherwise.empty()) node->otherwise.emplace_back();
  }
  const std::vector<std::string> ports = port_names(*symbol);
  const auto index =
      port.empty() ? 0 : static_cast<int>(std::ranges::find(ports, port) - ports.begin());
  Report& report = place.load.report;
  if (ports.empty()) {
    report.error(where, in_quotes(head) + " has no outputs",
                 fmt::format("to run only when it ran, write needs = \"{}\"", head));
  } else if (port.empty() && from == Outputs::of_inputs && node->wires.size() > 1) {
    report.error(where, fmt::format("{} has several outputs: {}", in_quotes(head), listed(ports)),
                 fmt::format("name one, as in {}.{}", head, ports[0]));
  } else if (index == std::ssize(ports)) {
    report.unknown(where, fmt::format("output of {} named", head), port, ports);
  } else {
    return read_port(*symbol, index, where);
  }
  return std::nullopt;
}

}  // namespace flowrun
