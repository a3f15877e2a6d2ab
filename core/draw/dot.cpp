#include "core/draw/dot.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cstdlib>
#include <map>
#include <set>
#include <utility>

#include "core/plan/reads.h"
#include "core/report.h"
#include "core/text.h"

namespace flowrun {
namespace {

/// Users' text for an HTML-like label, broken into lines.
std::string label_text(std::string_view text) {
  constexpr std::size_t line_width = 34;
  constexpr std::size_t longest = 200;
  // Graphviz reads a backslash as the start of an escape, even in HTML.
  const std::map<char, std::string_view> entities = {
      {'&', "&amp;"}, {'<', "&lt;"}, {'>', "&gt;"}, {'"', "&quot;"}, {'\\', "\\\\"}};
  std::string label;
  std::size_t width = 0;
  for (const char c : printable(text.substr(0, longest))) {
    if (c == ' ' && width >= line_width) {
      label += "<br/>";
      width = 0;
      continue;
    }
    const auto entity = entities.find(c);
    label += entity != entities.end() ? entity->second : std::string_view(&c, 1);
    ++width;
  }
  return text.size() > longest ? label + "..." : label;
}

std::string small_line(std::string_view text, std::string_view color) {
  return fmt::format(R"(<br/><font point-size="10" color="{}">{}</font>)", color, label_text(text));
}

/// The expression in brief: a node with one output goes by its bare name, and numbers are rounded.
std::string short_source(Expr expr, const GraphFlow& flow) {
  for_each_part(expr, [&](Expr& part) {
    if (part.value.is<double>())
      part.value = std::strtod(fmt::format("{:.6g}", part.value.number()).c_str(), nullptr);
    if (part.kind == Expr::Kind::wire && flow.nodes[part.index].outputs.size() == 1)
      part.name = flow.nodes[part.index].name;
  });
  return expr.str();
}

/// The type, with the models, optimizer or flow that the node works on.
std::string type_line(const GraphNode& node) {
  std::vector<std::string> subjects;
  for (const OptionSpec& option : node.spec->options) {
    const bool names = option.kind == OptionKind::model ||
                       option.kind == OptionKind::written_model ||
                       option.kind == OptionKind::method || option.kind == OptionKind::optimizer ||
                       option.kind == OptionKind::flow;
    if (names && node.options.has(option.name)) subjects.push_back(node.options.text(option.name));
  }
  return subjects.empty() ? node.spec->type : node.spec->type + ": " + listed(subjects);
}

std::string_view fill_color(const GraphNode& node) {
  if (node.pruned) return "#eeeeee";
  if (node.spec->outputs_from == Outputs::of_method) return "#d6e6ff";
  if (differentiates(node) || node.spec->steps_optimizer) return "#ffe0cc";
  return "white";
}

bool is_drawn(const GraphNode& node) { return !node.pruned || !node.otherwise.empty(); }

class FlowDrawing {
 public:
  FlowDrawing(const Graph& graph, const GraphFlow& flow, std::string& out)
      : graph_(graph), flow_(flow), out_(out) {}

  void draw() {
    std::string title = fmt::format("<b>flow {}</b>", label_text(flow_.name));
    if (flow_.steps) title += small_line("steps = " + flow_.steps->str(), "#555555");
    if (flow_.until) title += small_line("until " + flow_.until->str(), "#555555");
    out_ += fmt::format("  subgraph \"cluster {}\" {{\n    label=<{}>; color=\"#999999\"\n",
                        flow_.name, title);
    draw_lane(Lane::data, "data", "#eaf6ea");
    draw_lane(Lane::step, "step", "#f6f8fc");
    draw_lane(Lane::background, "background", "#fbf6e8");
    int previous = -1;
    for (int i = 0; i < std::ssize(flow_.nodes); ++i) {
      if (is_drawn(flow_.nodes[i])) draw_edges_into(flow_.nodes[i], std::exchange(previous, i));
    }
    draw_outputs();
    out_ += "  }\n";
  }

 private:
  /// Names of flows and nodes are identifiers, but a subgraph's outputs may have any name.
  [[nodiscard]] std::string id(const GraphNode& node) const {
    std::string name = printable(node.name);
    std::ranges::replace(name, '\\', '|');
    std::ranges::replace(name, '"', '\'');
    return fmt::format("\"{}.{}\"", flow_.name, name);
  }

  void draw_lane(Lane lane, std::string_view name, std::string_view color) {
    std::string nodes;
    for (const GraphNode& node : flow_.nodes) {
      if (node.lane != lane || !is_drawn(node)) continue;
      nodes += fmt::format("      {} [label=<{}>, fillcolor=\"{}\"{}]\n", id(node), label(node),
                           fill_color(node),
                           node.when || node.every ? ", style=\"rounded,filled,dashed\"" : "");
    }
    if (nodes.empty()) return;
    out_ += fmt::format(
        "    subgraph \"cluster {0} {1}\" {{\n      label=\"{1} lane\"; style=filled; "
        "color=\"{2}\"\n{3}    }}\n",
        flow_.name, name, color, nodes);
  }

  [[nodiscard]] std::string label(const GraphNode& node) const {
    constexpr std::string_view condition = "#a04000";
    std::string text =
        fmt::format("<b>{}</b>", label_text(node.name)) + small_line(type_line(node), "#555555");
    if (node.pruned) return text + small_line("switched off", condition);
    for (const Wire& wire : node.wires) {
      if (wire.expr.kind == Expr::Kind::wire) continue;
      const std::string port = wire.port == "value" ? "" : wire.port + " = ";
      text += small_line(port + short_source(wire.expr, flow_), "#204a87");
    }
    if (node.when) text += small_line("when " + short_source(*node.when, flow_), condition);
    if (node.every) {
      const int optimizer = node.every->optimizer;
      const std::string unit =
          optimizer < 0 ? "steps" : "updates of " + graph_.optimizers[optimizer].name;
      text += small_line(fmt::format("every {} {}", node.every->interval.str(), unit), condition);
    }
    return text;
  }

  /// The labels of the edges into one node, by source node and line style.
  using Edges = std::map<std::pair<int, std::string_view>, std::set<std::string>>;

  void add_edges(const Expr& expr, const std::string& input, std::string_view style,
                 Edges& edges) const {
    for_each_read(expr, [&](const Expr& read) {
      const GraphNode& source = flow_.nodes[read.index];
      const std::string output = source.outputs.size() > 1 ? source.outputs[read.port] : "";
      const bool both = !output.empty() && !input.empty() && output != input;
      edges[{read.index, style}].insert(
          label_text(both ? output + " → " + input : std::max(output, input)));
    });
  }

  void write_edges(Edges edges, const std::string& target) {
    for (auto& [from, labels] : edges) {
      const GraphNode& source = flow_.nodes[from.first];
      if (!is_drawn(source)) continue;
      labels.erase("");
      const std::string label =
          labels.empty() ? "" : fmt::format(", label=<{}>", fmt::join(labels, "<br/>"));
      out_ += fmt::format("    {} -> {} [style={}{}]\n", id(source), target, from.second, label);
    }
  }

  void draw_edges_into(const GraphNode& node, int previous) {
    Edges edges;
    for (const std::optional<Expr>& otherwise : node.otherwise) {
      if (otherwise) add_edges(*otherwise, "otherwise", "dashed", edges);
    }
    if (!node.pruned) {
      for (const Wire& wire : node.wires)
        add_edges(wire.expr, node.wires.size() > 1 ? wire.port : "", "solid", edges);
      if (node.when) add_edges(*node.when, "when", "dotted", edges);
      for (const int need : node.needs) edges[{need, "dotted"}].insert("needs");
    }
    // A node that reads nothing would float to the top, though it runs in its turn.
    if (edges.empty() && previous >= 0) edges[{previous, "invis"}].insert("");
    write_edges(std::move(edges), id(node));
  }

  void draw_outputs() {
    if (flow_.outputs.empty()) return;
    const std::string target = fmt::format("\"outputs of {}\"", flow_.name);
    out_ += fmt::format("    {} [shape=note, fillcolor=white, label=<<b>outputs</b>{}>]\n", target,
                        small_line(listed(names_of(flow_.outputs)), "#555555"));
    Edges edges;
    for (const FlowOutput& output : flow_.outputs) {
      for_each_read(output.expr,
                    [&](const Expr& read) { edges[{read.index, "solid"}].insert(""); });
    }
    write_edges(std::move(edges), target);
  }

  const Graph& graph_;
  const GraphFlow& flow_;
  std::string& out_;
};

}  // namespace

std::string draw_dot(const Graph& graph, std::string_view flow) {
  std::string out = fmt::format(
      "digraph flowrun {{\n"
      "  graph [fontname=Helvetica, labelloc=t, labeljust=l, newrank=true, ranksep=0.3, "
      "label=<<b>{} </b>>]\n"
      "  node [fontname=Helvetica, fontsize=12, shape=box, style=\"rounded,filled\"]\n"
      "  edge [fontname=Helvetica, fontsize=9, color=\"#666666\", arrowsize=0.7]\n",
      label_text(graph.preset.empty() ? graph.name : graph.name + ", preset " + graph.preset));
  for (const GraphFlow& one : graph.flows) {
    if (flow.empty() || one.name == flow) FlowDrawing(graph, one, out).draw();
  }
  return out + "}\n";
}

}  // namespace flowrun
