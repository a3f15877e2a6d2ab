#include "core/graph.h"

#include <algorithm>

namespace flowrun {

const GraphFlow* Graph::find_flow(std::string_view flow) const {
  const auto found = std::ranges::find(flows, flow, &GraphFlow::name);
  return found == flows.end() ? nullptr : &*found;
}

PortSpec GraphNode::output_spec(std::size_t port) const {
  const auto found = std::ranges::find(declared_outputs, outputs[port], &PortSpec::name);
  if (found != declared_outputs.end()) return *found;
  return {.spread = open_outputs ? Spread::by_shape : Spread::inherited};
}

}  // namespace flowrun
