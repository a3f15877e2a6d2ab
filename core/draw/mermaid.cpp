#include "core/draw/mermaid.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <map>
#include <utility>

#include "core/draw/diagram.h"
#include "core/draw/palette.h"
#include "core/text.h"

namespace flowrun::draw {
namespace {

bool is_letter_or_digit(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9');
}

/// Whether an ASCII character means nothing at this place to Mermaid, or to the Markdown and HTML
/// that it reads labels as.
bool is_harmless(std::string_view text, std::size_t at) {
  const char c = text[at];
  // "- " and "1. " start lists.
  if (at == 0) return is_letter_or_digit(c);
  if ((c == '.' || c == ')') && text.find_first_not_of("0123456789") == at) return false;
  if (c == '_')
    return is_letter_or_digit(text[at - 1]) && at + 1 < text.size() &&
           is_letter_or_digit(text[at + 1]);
  if (c == '.') return !text.substr(0, at).ends_with("www");
  // "direction LR" is a statement even inside quotes.
  if (c == ' ') return !text.substr(0, at).ends_with("direction");
  return is_letter_or_digit(c) || std::string_view(",/()=+-").find(c) != std::string_view::npos;
}

std::string mermaid_text(std::string_view text) {
  // Even as entities, "$$" starts maths, and "ﬂ°" and "¶ß" are Mermaid's own marks for entities.
  // An unseen word joiner breaks them up.
  const std::map<std::string_view, std::string_view> reserved = {
      {"$", "#36;#8288;"}, {"ﬂ", "ﬂ#8288;"}, {"¶", "¶#8288;"}};
  std::string escaped;
  for (std::size_t at = 0, end = 0; at < text.size(); at = end) {
    ++end;
    while (end < text.size() && !starts_character(text[end])) ++end;
    const std::string_view character = text.substr(at, end - at);
    if (reserved.contains(character)) {
      escaped += reserved.at(character);
    } else if (text.substr(at).starts_with(":fa-")) {
      escaped += "#58;#8288;";  // Or else it names an icon.
    } else if (character.size() > 1 || is_harmless(text, at)) {
      escaped += character;
    } else {
      escaped += fmt::format("#{};", static_cast<int>(text[at]));
    }
  }
  return escaped;
}

/// Mermaid decodes a box's entities before it reads Markdown, but leaves a block of HTML alone.
std::string mermaid_label(const Lines& lines, bool as_block = false) {
  std::vector<std::string> parts;
  for (const Line& line : lines) {
    const std::string text = mermaid_text(line.text);
    const bool bold = line.kind == Line::Kind::title || line.kind == Line::Kind::time;
    parts.push_back(bold ? "<b>" + text + "</b>" : text);
  }
  if (parts.empty()) return "\" \"";
  const std::string label = fmt::format("{}", fmt::join(parts, "<br/>"));
  return as_block ? "\"<div>" + label + "</div>\"" : '"' + label + '"';
}

std::pair<std::string_view, std::string_view> mermaid_brackets(Box::Shape shape) {
  if (shape == Box::Shape::folded) return {"[[", "]]"};
  if (shape == Box::Shape::model) return {"[(", ")]"};
  if (shape == Box::Shape::optimizer) return {"{{", "}}"};
  if (shape == Box::Shape::outputs) return {"[", "]"};
  return {"(", ")"};
}

std::string_view mermaid_link(Arrow::Kind kind) {
  if (kind == Arrow::Kind::order) return "~~~";
  const bool solid =
      kind == Arrow::Kind::wire || kind == Arrow::Kind::weights || kind == Arrow::Kind::tap;
  return solid ? "-->" : "-.->";
}

class MermaidWriter {
 public:
  std::string write(const Diagram& diagram) && {
    add_legend(diagram);
    for (const Group& flow : diagram.flows) add_group(flow, "  ");
    for (const Box& box : diagram.unused) add_box(box, "  ");
    std::map<std::string_view, std::vector<int>> links_by_color;
    int links = 0;
    for (const Arrow& arrow : diagram.arrows) {
      add_arrow(arrow);
      if (arrow.kind != Arrow::Kind::order)
        links_by_color[palette::of(arrow.kind)].push_back(links);
      ++links;
    }
    for (const auto& [color, numbers] : links_by_color)
      styles_ += fmt::format("  linkStyle {} stroke:{}\n", fmt::join(numbers, ","), color);
    return "flowchart TB\n" + out_ + styles_;
  }

 private:
  /// Ids are numbered, since a name such as `end` is a keyword.
  std::string id(const std::string& key) {
    return fmt::format("n{}", numbers_.try_emplace(key, numbers_.size()).first->second);
  }

  void add_style(const std::string& name, std::string_view fill, std::string_view stroke,
                 std::string_view more = {}) {
    styles_ +=
        fmt::format("  style {} fill:{},stroke:{},color:#000000{}\n", name, fill, stroke, more);
  }

  void add_box(const Box& box, const std::string& indent) {
    const auto [open, close] = mermaid_brackets(box.shape);
    out_ += fmt::format("{}{}{}{}{}\n", indent, id(box.id), open,
                        mermaid_label(box.lines, /*as_block=*/true), close);
    add_style(id(box.id), box.fill, box.faulty ? palette::error : palette::outline,
              box.faulty ? ",stroke-width:3px" : (box.conditional ? ",stroke-dasharray:5 3" : ""));
  }

  void add_group(const Group& group, const std::string& indent) {
    const std::string name = id("group " + group.id);
    // Mermaid leaves room for one line above a group's contents.
    out_ += fmt::format("{}subgraph {}[{}]\n", indent, name, mermaid_label({group.lines.front()}));
    if (group.kind == Group::Kind::flow) out_ += indent + "  direction TB\n";
    for (const Group& part : group.groups) add_group(part, indent + "  ");
    for (const Box& box : group.boxes) add_box(box, indent + "  ");
    out_ += indent + "end\n";
    add_style(name, group.fill, group.kind == Group::Kind::lane ? group.fill : palette::faint);
  }

  void add_arrow(const Arrow& arrow) {
    Lines lines;
    for (const std::string& label : arrow.labels) lines.push_back({Line::Kind::detail, label});
    const std::string from = id(arrow.from);
    out_ += fmt::format("  {} {}{} {}\n", from, mermaid_link(arrow.kind),
                        lines.empty() ? "" : "|" + mermaid_label(lines) + "|", id(arrow.to));
  }

  /// Only where there are notes: without times or mistakes, the boxes explain themselves.
  void add_legend(const Diagram& diagram) {
    if (diagram.notes.empty()) return;
    Group legend{.id = "the legend", .lines = {{Line::Kind::title, diagram.title}}};
    legend.boxes.push_back({"the notes", Box::Shape::outputs, diagram.notes});
    for (const Swatch& swatch : diagram.legend) {
      const std::string meaning(swatch.meaning);
      legend.boxes.push_back(
          {"swatch " + meaning, Box::Shape::node, {{Line::Kind::detail, meaning}}, swatch.fill});
    }
    add_group(legend, "  ");
  }

  std::string out_;
  std::string styles_;
  std::map<std::string, std::size_t> numbers_;
};

}  // namespace
}  // namespace flowrun::draw

namespace flowrun {

std::string draw_mermaid(const Graph& graph, const DrawOptions& options) {
  return draw::MermaidWriter().write(draw::make_diagram(graph, options));
}

}  // namespace flowrun
