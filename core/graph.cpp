#include "core/graph.h"

#include <algorithm>

namespace flowrun {

const GraphFlow* Graph::find_flow(std::string_view flow) const {
  const auto found = std::ranges::find(flows, flow, &GraphFlow::name);
  return found == flows.end() ? nullptr : &*found;
}

}  // namespace flowrun
