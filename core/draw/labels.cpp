#include "core/draw/labels.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>

#include "core/check/options.h"
#include "core/text.h"

namespace flowrun::draw {
namespace {

/// The expression in brief: a node with one output goes by its bare name, and numbers are rounded.
std::string short_source(Expr expr, const GraphFlow& flow) {
  for_each_part(expr, [&](Expr& part) {
    if (part.value.is<double>())
      part.value = std::strtod(fmt::format("{:.4g}", part.value.number()).c_str(), nullptr);
    if (part.kind == Expr::Kind::wire && flow.nodes[part.index].outputs.size() == 1)
      part.name = flow.nodes[part.index].name;
  });
  return expr.str();
}

std::string every_text(const Every& every, const GraphFlow& flow, const Graph& graph) {
  const std::string unit =
      every.optimizer < 0 ? "steps" : "updates of " + graph.optimizers[every.optimizer].name;
  return fmt::format("every {} {}", short_source(every.interval, flow), unit);
}

}  // namespace

std::string shown_text(std::string_view text) {
  constexpr std::size_t longest = 200;
  std::size_t end = std::min(text.size(), longest);
  while (end > 0 && end < text.size() && !starts_character(text[end])) --end;
  std::string shown = printable(text.substr(0, end));
  // XML forbids U+FFFE and U+FFFF.
  for (const std::string_view forbidden : {"\xef\xbf\xbe", "\xef\xbf\xbf"}) {
    for (auto at = shown.find(forbidden); at != std::string::npos; at = shown.find(forbidden, at))
      shown.replace(at, forbidden.size(), "\xef\xbf\xbd");
  }
  return end < text.size() ? shown + "..." : shown;
}

void add_text(Lines& lines, Line::Kind kind, std::string_view text, std::size_t width) {
  const std::string shown = shown_text(text);
  std::string_view rest = shown;
  while (!rest.empty()) {
    std::size_t end = rest.size() <= width ? rest.size() : rest.rfind(' ', width);
    if (end == std::string_view::npos) end = std::min(rest.find(' '), rest.size());
    if (end > 0) lines.push_back({kind, std::string(rest.substr(0, end))});
    rest.remove_prefix(std::min(end + 1, rest.size()));
  }
}

Lines titled(std::string_view name, std::string_view type) {
  Lines lines;
  add_text(lines, Line::Kind::title, name);
  if (type != name) add_text(lines, Line::Kind::detail, type);
  return lines;
}

Lines flow_lines(const GraphFlow& flow) {
  constexpr std::size_t width = 80;
  Lines lines = titled("flow " + flow.name, "");
  std::string about = flow.help;
  const auto add = [&](const std::string& part) { about += (about.empty() ? "" : "; ") + part; };
  if (flow.steps) add("steps = " + short_source(*flow.steps, flow));
  if (flow.until) add("until " + short_source(*flow.until, flow));
  add_text(lines, Line::Kind::detail, about, width);
  return lines;
}

std::string type_text(const GraphNode& node) {
  std::vector<std::string> subjects;
  for (const OptionKind kind : {OptionKind::method, OptionKind::optimizer, OptionKind::flow}) {
    for (const std::string& name : options_of_kind(node, kind)) subjects.push_back(name);
  }
  return subjects.empty() ? node.spec->type : node.spec->type + ": " + listed(subjects);
}

void add_expressions(Lines& lines, const GraphNode& node, const GraphFlow& flow) {
  constexpr std::size_t width = 48;
  for (const Wire& wire : node.wires) {
    const bool unbound =
        wire.expr.kind == Expr::Kind::constant && wire.expr.value.is<Literal::None>();
    if (wire.expr.kind == Expr::Kind::wire || unbound) continue;
    const std::string port = wire.port == "value" ? "" : wire.port + " = ";
    add_text(lines, Line::Kind::expression, port + short_source(wire.expr, flow), width);
  }
}

void add_conditions(Lines& lines, const GraphNode& node, const GraphFlow& flow,
                    const Graph& graph) {
  const auto add = [&](const std::string& text) { add_text(lines, Line::Kind::condition, text); };
  if (node.when) add("when " + short_source(*node.when, flow));
  if (node.every) add(every_text(*node.every, flow, graph));
  std::vector<std::string> fallbacks;
  for (const std::optional<Expr>& otherwise : node.otherwise) {
    if (otherwise) fallbacks.push_back(short_source(*otherwise, flow));
  }
  if (!fallbacks.empty()) add("otherwise " + listed(fallbacks));
}

std::string port_text(const std::string& output, const std::string& input) {
  if (output.empty() || output == input || input.ends_with("." + output)) return shown_text(input);
  return shown_text(input.empty() ? output : output + " → " + input);
}

}  // namespace flowrun::draw
