#pragma once

#include <set>
#include <string>
#include <vector>

#include "core/draw/flow_view.h"

namespace flowrun::draw {

/// The models and optimizers that one flow touches, and the arrows to and from them. Each flow has
/// boxes of its own for them, so that no arrow runs between flows.
struct Weights {
  std::vector<Box> boxes;
  std::vector<Arrow> arrows;
  std::set<std::string> keys;  ///< "model codec", "optimizer g"
};

Weights weights_of(const FlowView& view);

/// Boxes for the models and optimizers that are not among `keys`.
std::vector<Box> unused_weights(const Graph& graph, const std::set<std::string>& keys);

}  // namespace flowrun::draw
