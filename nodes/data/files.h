#pragma once

#include "core/graph.h"
#include "nodes/data/collection.h"

namespace flowrun {

/// The start of a declaration for another source that lists files as `files` does, by name.
NodeSpec file_source_spec();

/// Whether the node is `files`, or such another source.
bool lists_files(const GraphNode& node);

/// What such a node asks for.
CollectionRequest files_request(const GraphNode& node);

}  // namespace flowrun
