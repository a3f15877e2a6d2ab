#pragma once

#include <string>
#include <vector>

#include "core/draw/diagram.h"
#include "core/draw/folding.h"

namespace flowrun::draw {

/// One flow, and the choices of what to show of it that boxes and arrows must agree on.
class FlowView {
 public:
  FlowView(const Graph& whole, const GraphFlow& one, const DrawOptions& options);

  const Graph& graph;
  const GraphFlow& flow;
  const DrawOptions& choices;
  Folding folding;

  /// A node that is not built is left out, unless its `otherwise` is read. So is a `require` that
  /// always holds.
  [[nodiscard]] bool shows(const GraphNode& node) const;
  [[nodiscard]] bool is_off(const GraphNode& node) const;
  /// It only observes, and reads so many nodes that labelled arrows would bury the rest.
  [[nodiscard]] bool only_taps(const GraphNode& node) const;

  /// The id of the box that stands for a node.
  [[nodiscard]] std::string box_id(const std::string& node) const;
  [[nodiscard]] std::string outputs_id() const { return "outputs of " + flow.name; }

 private:
  /// Otherwise the plan is in doubt: a node seems unread when its reader is at fault.
  bool sound_;
};

}  // namespace flowrun::draw
