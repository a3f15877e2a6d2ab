#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "core/draw/draw_options.h"
#include "core/graph.h"

// What a drawing shows, apart from the syntax of any format. Its text is printable, but not
// escaped.
namespace flowrun::draw {

struct Line {
  enum class Kind { title, detail, expression, condition, time, error };

  Kind kind = Kind::detail;
  std::string text;
};

using Lines = std::vector<Line>;

struct Box {
  enum class Shape { node, folded, model, optimizer, outputs };

  std::string id;  ///< Any text; "flow.node" for a node.
  Shape shape = Shape::node;
  Lines lines = {};
  std::string_view fill = "#ffffff";
  bool conditional = false;
  bool faulty = false;
};

struct Arrow {
  /// Where several join the same two boxes, the first of these is drawn.
  enum class Kind {
    wire,
    otherwise,
    condition,  ///< `when` or `needs`
    weights,    ///< To or from a model or an optimizer.
    tap,        ///< One of many into a node that only observes.
    loose,      ///< A mistake kept it from being bound.
    order,      ///< Unseen: keeps a node that reads nothing in its place.
  };

  std::string from;
  std::string to;
  Kind kind = Kind::wire;
  std::vector<std::string> labels = {};
  bool upward = false;  ///< It writes weights, which stand above the nodes that use them.
};

struct Group {
  enum class Kind { flow, lane, subgraph };

  std::string id;
  Kind kind = Kind::flow;
  Lines lines = {};
  std::string_view fill = "#ffffff";
  bool in_row = false;  ///< Its boxes are a plain chain, which can lie across the page.
  std::vector<Box> boxes = {};
  std::vector<Group> groups = {};
};

struct Swatch {
  std::string_view fill;
  std::string_view meaning;
};

struct Diagram {
  std::string title;
  Lines notes = {};
  std::vector<Swatch> legend = {};
  std::vector<Group> flows = {};
  std::vector<Box> unused = {};  ///< Models and optimizers that no flow touches.
  std::vector<Arrow> arrows = {};
};

Diagram make_diagram(const Graph& graph, const DrawOptions& options);

}  // namespace flowrun::draw
