#pragma once

#include <string>
#include <vector>

#include "core/draw/flow_view.h"

namespace flowrun::draw {

/// The box of a node or of a folded subgraph.
struct PlacedBox {
  std::string name;
  Lane lane = Lane::step;
  Box box;
};

/// In the order in which they run.
std::vector<PlacedBox> node_boxes(const FlowView& view);

/// The boxes sorted into their lanes, and inside those into the unfolded subgraphs.
std::vector<Group> lane_groups(const FlowView& view, const std::vector<PlacedBox>& boxes,
                               const std::vector<Arrow>& arrows);

}  // namespace flowrun::draw
