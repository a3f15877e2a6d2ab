#pragma once

#include <vector>

#include "core/draw/boxes.h"

namespace flowrun::draw {

/// The arrows between a flow's boxes and into its outputs: at most one from any box to another.
std::vector<Arrow> wire_arrows(const FlowView& view, const std::vector<PlacedBox>& boxes);

}  // namespace flowrun::draw
