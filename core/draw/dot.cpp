#include "core/draw/dot.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <glib.h>

#include <algorithm>
#include <map>

#include "core/draw/diagram.h"
#include "core/draw/palette.h"

namespace flowrun::draw {
namespace {

// A lone "Helvetica" makes Graphviz measure another font than the one that browsers show.
constexpr std::string_view dot_defaults = R"(digraph flowrun {
  graph [fontname="Helvetica,Arial,sans-serif", fontsize=11, bgcolor=white, labelloc=t, labeljust=l,
         newrank=true, mclimit=10, ranksep=0.1, nodesep=0.18, pad=0.06]
  node [fontname="Helvetica,Arial,sans-serif", fontsize=11, height=0.3, width=0.5,
        margin="0.08,0.03", penwidth=0.8]
  edge [fontname="Helvetica,Arial,sans-serif", fontsize=9, arrowsize=0.6, penwidth=0.9]
)";

/// Text for an HTML-like label.
std::string dot_text(std::string_view text) {
  g_autofree const char* markup = g_markup_escape_text(std::string(text).c_str(), std::ssize(text));
  g_autoptr(GString) escaped = g_string_new(markup);
  // Graphviz reads a backslash as the start of an escape, even in HTML.
  g_string_replace(escaped, "\\", "\\\\", 0);
  return escaped->str;
}

/// Ids end up in SVG titles and comments, so all but the plainest bytes are spelt out.
std::string dot_id(std::string_view id) {
  std::string quoted = "\"";
  for (const char c : id) {
    const bool plain = (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '.' && c <= '9') ||
                       c == '_' || c == ' ';
    quoted += plain ? std::string(1, c) : fmt::format("~{:02x}", static_cast<unsigned char>(c));
  }
  return quoted + '"';
}

std::string dot_line(const Line& line) {
  const std::string text = dot_text(line.text);
  if (line.kind == Line::Kind::title) return fmt::format("<b>{}</b>", text);
  return fmt::format(R"(<font point-size="9" color="{}">{}</font>)", palette::of(line.kind),
                     line.kind == Line::Kind::time ? "<b>" + text + "</b>" : text);
}

/// Whether the type fits beside the name without making the box much wider.
bool type_fits_beside(const Lines& lines) {
  constexpr std::size_t slack = 4;
  if (lines.size() < 3 || lines[1].kind != Line::Kind::detail) return false;
  return std::any_of(lines.begin() + 2, lines.end(), [&](const Line& line) {
    return line.text.size() + slack >= lines[0].text.size() + lines[1].text.size();
  });
}

std::string dot_label(const Lines& lines, bool joins_first_two, std::string_view line_end) {
  if (lines.empty()) return "\"\"";
  std::string label;
  for (const Line& line : lines) {
    const bool goes_on = joins_first_two && label.empty() && lines.size() > 1;
    label += dot_line(line);
    label += goes_on ? "  " : line_end;
  }
  return "<" + label + ">";
}

std::string_view dot_shape(Box::Shape shape) {
  if (shape == Box::Shape::model) return "cylinder";
  if (shape == Box::Shape::optimizer) return R"(octagon, margin="0.02,0")";
  if (shape == Box::Shape::outputs) return "note";
  return shape == Box::Shape::folded ? "box3d" : "box";
}

std::string dot_box(const Box& box, const std::string& indent) {
  return fmt::format(
      "{}{} [label={}, shape={}, style=\"filled{}{}\", fillcolor=\"{}\", color=\"{}\"{}]\n", indent,
      dot_id(box.id), dot_label(box.lines, type_fits_beside(box.lines), "<br/>"),
      dot_shape(box.shape), box.shape == Box::Shape::node ? ",rounded" : "",
      box.conditional ? ",dashed" : "", box.fill, box.faulty ? palette::error : palette::outline,
      box.faulty ? ", penwidth=2" : "");
}

std::string dot_group(const Group& group, const std::string& indent) {
  const std::string inner = indent + "  ";
  // Arrows come into a lane from above.
  const bool label_below = group.kind == Group::Kind::lane && !group.in_row;
  std::string out = fmt::format(
      "{}subgraph {} {{\n{}graph [label={}, labelloc={}, style=\"filled,rounded\", "
      "fillcolor=\"{}\", "
      "color=\"{}\"]\n",
      indent, dot_id("cluster " + group.id), inner,
      dot_label(group.lines, true, R"(<br align="left"/>)"), label_below ? "b" : "t", group.fill,
      group.kind == Group::Kind::lane ? group.fill : palette::faint);
  for (const Group& part : group.groups) out += dot_group(part, inner);
  std::vector<std::string> ids;
  for (const Box& box : group.boxes) {
    out += dot_box(box, inner);
    ids.push_back(dot_id(box.id));
  }
  if (group.in_row) out += fmt::format("{}{{ rank=same; {} }}\n", inner, fmt::join(ids, "; "));
  return out + indent + "}\n";
}

std::string_view dot_style(Arrow::Kind kind) {
  if (kind == Arrow::Kind::otherwise || kind == Arrow::Kind::loose) return "dashed";
  if (kind == Arrow::Kind::condition) return "dotted";
  return kind == Arrow::Kind::order ? "invis" : "solid";
}

std::string dot_arrow(const Arrow& arrow) {
  std::string attributes =
      fmt::format("style={}, color=\"{}\"", dot_style(arrow.kind), palette::of(arrow.kind));
  std::vector<std::string> labels;
  for (const std::string& label : arrow.labels) labels.push_back(dot_text(label));
  // The space keeps the text off the line.
  if (!labels.empty()) attributes += fmt::format(", label=< {}>", fmt::join(labels, "<br/> "));
  if (arrow.kind == Arrow::Kind::weights)
    attributes += fmt::format(", fontcolor=\"{}\"", palette::of(arrow.kind));
  // Heavy edges are kept short and straight.
  if (arrow.kind == Arrow::Kind::wire) attributes += ", weight=2";
  if (arrow.upward) attributes += ", dir=back";
  return fmt::format("  {} -> {} [{}]\n", dot_id(arrow.upward ? arrow.to : arrow.from),
                     dot_id(arrow.upward ? arrow.from : arrow.to), attributes);
}

/// The title with the legend beside it, and the notes below.
std::string dot_heading(const Diagram& diagram) {
  std::string rows =
      fmt::format(R"(<tr><td align="left"><font point-size="14"><b>{} </b></font></td>)",
                  dot_text(diagram.title));
  for (const Swatch& swatch : diagram.legend) {
    rows += fmt::format(R"(<td bgcolor="{}">{}</td>)", swatch.fill,
                        dot_line({Line::Kind::detail, std::string(swatch.meaning)}));
  }
  rows += "</tr>";
  for (const Line& note : diagram.notes) {
    rows += fmt::format(R"(<tr><td align="left" colspan="{}">{}</td></tr>)",
                        diagram.legend.size() + 1, dot_line(note));
  }
  return fmt::format("  label=<<table border=\"0\" cellspacing=\"3\">{}</table>>\n", rows);
}

std::string write_dot(const Diagram& diagram) {
  std::string out = std::string(dot_defaults) + dot_heading(diagram);
  for (const Group& flow : diagram.flows) out += dot_group(flow, "  ");
  for (const Box& box : diagram.unused) out += dot_box(box, "  ");
  for (const Arrow& arrow : diagram.arrows) out += dot_arrow(arrow);
  return out + "}\n";
}

}  // namespace
}  // namespace flowrun::draw

namespace flowrun {

std::string draw_dot(const Graph& graph, const DrawOptions& options) {
  return draw::write_dot(draw::make_diagram(graph, options));
}

}  // namespace flowrun
