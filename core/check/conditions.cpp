#include "core/check/conditions.h"

#include <fmt/format.h>

#include <algorithm>

#include "core/check/values.h"
#include "core/expr/fold.h"
#include "core/expr/functions.h"
#include "core/read/table.h"
#include "core/text.h"

namespace flowrun {
namespace {

std::optional<Every> bind_every(const Literal& written, const Place& place) {
  Report& report = place.load.report;
  Every every;
  const Literal* interval = &written;
  if (written.is<Literal::Table>()) {
    const Literal::Table& entries = entries_of(&written);
    if (entries.size() != 1 || !entries[0].key.starts_with("updates")) {
      report.error(written.where, "every cannot be " + written.brief(),
                   "write every = 100, or every = { \"updates.<optimizer>\" = 100 }");
      return std::nullopt;
    }
    // Without quotes, TOML reads `updates.g = 5` as a table inside a table.
    const bool nested = entries_of(&entries[0].value).size() == 1;
    const Literal::Entry& entry = nested ? entries_of(&entries[0].value)[0] : entries[0];
    const std::string optimizer = nested ? entry.key : entry.key.substr(entry.key.find('.') + 1);
    every.optimizer = index_of(place.load.graph.optimizers, optimizer);
    if (every.optimizer < 0)
      report.unknown(entry.key_where, "optimizer", optimizer,
                     names_of(place.load.graph.optimizers));
    interval = &entry.value;
  }
  const std::optional<Expr> expr = bind_expr(*interval, Reads::lengths, place);
  if (!expr) return std::nullopt;
  const OptionSpec spec{"every",
                        OptionKind::number,
                        "A number of steps; when = false switches a node off.",
                        {},
                        above(0)};
  if (expr->kind == Expr::Kind::constant &&
      !checked_value(located(expr->value, interval->where), spec, report))
    return std::nullopt;
  every.interval = *expr;
  return every;
}

std::vector<int> bind_needs(const Literal& written, NodeScope& scope, const Place& place) {
  std::set<int> needs;
  for (const Literal& name : one_or_many(written)) {
    if (!checked_value(name, {"needs", OptionKind::text}, place.load.report)) continue;
    if (name.as<std::string>().find('.') != std::string::npos) {
      place.load.report.error(name.where, "needs takes the name of a node, not " + name.brief(),
                              "leave out the port");
    } else if (const Symbol* symbol = scope.find(name.as<std::string>(), name.where, place)) {
      needs.insert(symbol->needs.begin(), symbol->needs.end());
    }
  }
  return {needs.begin(), needs.end()};
}

bool is_written(const std::optional<Literal>& value) {
  return value && !value->is<Literal::None>();
}

}  // namespace

void read_conditions(const Literal& table, NodeScope& scope, const Place& place, GraphNode& node) {
  if (const auto when = place.read(table, "when", Splice::expression); is_written(when)) {
    node.when = scope.bind(*when, place);
    if (node.when && node.when->kind == Expr::Kind::constant && is_true(node.when->value))
      node.when.reset();
  }
  if (const auto every = place.read(table, "every", Splice::expression); is_written(every))
    node.every = bind_every(*every, place);
  if (const auto needs = place.read(table, "needs"); is_written(needs))
    node.needs = bind_needs(*needs, scope, place);
}

std::vector<std::optional<Expr>> read_otherwise(const Literal& table,
                                                const std::vector<std::string>& ports,
                                                NodeScope& scope, const Place& place) {
  const auto written = place.read(table, "otherwise", Splice::expression);
  if (!written || written->is<Literal::None>()) return {};
  Report& report = place.load.report;
  if (ports.empty()) {
    report.error(written->where, "this node has no outputs for otherwise to stand in for",
                 "remove otherwise");
    return {};
  }
  std::vector<std::optional<Expr>> otherwise(ports.size());
  if (const Symbol* symbol = scope.bare(*written); symbol != nullptr && ports.size() > 1) {
    const std::vector<FlowOutput> theirs = scope.ports_of(*symbol, written->where);
    if (std::ranges::all_of(ports,
                            [&](const std::string& port) { return index_of(theirs, port) >= 0; })) {
      for (std::size_t i = 0; i < ports.size(); ++i)
        otherwise[i] = theirs[index_of(theirs, ports[i])].expr;
      return otherwise;
    }
  }
  const bool is_literal = written->find("value") != nullptr && !holds(ports, "value");
  if (!written->is<Literal::Table>() || is_literal) {
    otherwise[0] = scope.bind(*written, place);
    return otherwise;
  }
  check_keys(*written, ports, "output of this node named", report);
  for (std::size_t i = 0; i < ports.size(); ++i) {
    if (const Literal* value = written->find(ports[i])) otherwise[i] = scope.bind(*value, place);
  }
  return otherwise;
}

bool is_switched_off(const GraphNode& node) {
  return node.when && constant_truth(*node.when) == false;
}

}  // namespace flowrun
