#include "core/draw/diagram.h"

#include <algorithm>
#include <set>
#include <utility>

#include "core/draw/arrows.h"
#include "core/draw/heat.h"
#include "core/draw/labels.h"
#include "core/draw/palette.h"
#include "core/draw/weights.h"
#include "core/report.h"

namespace flowrun::draw {
namespace {

class DiagramMaker {
 public:
  DiagramMaker(const Graph& graph, const DrawOptions& options)
      : graph_(graph), options_(options), heat_(options) {
    for (const Diagnostic& diagnostic : options.diagnostics) {
      if (diagnostic.severity == Diagnostic::Severity::error) unplaced_.push_back(&diagnostic);
    }
  }

  Diagram make() && {
    diagram_.title =
        shown_text(graph_.preset.empty() ? graph_.name : graph_.name + ", preset " + graph_.preset);
    for (const GraphFlow& flow : graph_.flows) {
      if (options_.flow.empty() || flow.name == options_.flow)
        add_flow(FlowView(graph_, flow, options_));
    }
    if (options_.flow.empty()) diagram_.unused = unused_weights(graph_, weight_keys_);
    add_notes();
    add_legend();
    return std::move(diagram_);
  }

 private:
  void add_flow(const FlowView& view) {
    std::vector<PlacedBox> boxes = node_boxes(view);
    for (PlacedBox& placed : boxes) {
      if (heat_.measured() && !placed.box.faulty && placed.box.fill != palette::switched_off.fill)
        heat_.paint(placed.box);
      mark_errors(placed.box);
      fills_.insert(placed.box.fill);
    }
    const std::vector<Arrow> arrows = wire_arrows(view, boxes);
    const Weights weights = weights_of(view);
    Group group{.id = view.flow.name,
                .lines = flow_lines(view.flow),
                .boxes = weights.boxes,
                .groups = lane_groups(view, boxes, arrows)};
    for (const Box& box : weights.boxes) fills_.insert(box.fill);
    if (!view.flow.outputs.empty()) {
      group.boxes.push_back({.id = view.outputs_id(),
                             .shape = Box::Shape::outputs,
                             .lines = titled("outputs", listed(names_of(view.flow.outputs)))});
    }
    diagram_.flows.push_back(std::move(group));
    diagram_.arrows.insert(diagram_.arrows.end(), arrows.begin(), arrows.end());
    diagram_.arrows.insert(diagram_.arrows.end(), weights.arrows.begin(), weights.arrows.end());
    weight_keys_.insert(weights.keys.begin(), weights.keys.end());
  }

  void mark_errors(Box& box) {
    const auto is_here = [&](const Diagnostic* error) { return error->node == box.id; };
    for (const Diagnostic* error : unplaced_) {
      if (!is_here(error)) continue;
      add_text(box.lines, Line::Kind::error, error->message);
      box.faulty = true;
      box.fill = palette::mistake.fill;
    }
    std::erase_if(unplaced_, is_here);
  }

  void add_notes() {
    constexpr std::size_t width = 120;
    if (heat_.measured()) add_text(diagram_.notes, Line::Kind::detail, heat_.caption(), width);
    for (const Diagnostic* error : unplaced_) {
      const std::string subject = error->node.empty() ? "error" : error->node;
      add_text(diagram_.notes, Line::Kind::error, subject + ": " + error->message, width);
    }
  }

  void add_legend() {
    if (heat_.measured()) diagram_.legend = Heat::legend();
    for (const Swatch& swatch : {palette::model_call, palette::gradients, palette::weights,
                                 palette::switched_off, palette::mistake}) {
      if (fills_.contains(swatch.fill)) diagram_.legend.push_back(swatch);
    }
  }

  const Graph& graph_;
  const DrawOptions& options_;
  Heat heat_;
  Diagram diagram_;
  std::vector<const Diagnostic*> unplaced_;  ///< Errors that no box shows yet.
  std::set<std::string_view> fills_;
  std::set<std::string> weight_keys_;
};

}  // namespace

Diagram make_diagram(const Graph& graph, const DrawOptions& options) {
  return DiagramMaker(graph, options).make();
}

}  // namespace flowrun::draw
