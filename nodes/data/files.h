#pragma once

#include "core/graph.h"
#include "nodes/data/collection.h"

namespace flowrun {

class Call;

NodeSpec files_spec();

/// The start of a declaration for another source that lists files as `files` does, by name.
NodeSpec file_source_spec();

/// Whether the node is `files`, or such another source.
bool lists_files(const GraphNode& node);

/// What such a node asks for.
CollectionRequest files_request(const GraphNode& node);

/// Makes a file the call's item, and yields its path, names and fields.
void yield_file(const Collection& files, const CollectionRequest& request, std::int64_t file,
                Call& call);

}  // namespace flowrun
