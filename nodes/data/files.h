#pragma once

#include "core/graph.h"
#include "nodes/data/collection.h"

namespace flowrun {

/// What a `files` node of a checked graph lists.
CollectionRequest files_request(const GraphNode& node);

}  // namespace flowrun
