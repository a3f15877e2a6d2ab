#pragma once

#include "core/graph.h"
#include "nodes/corpus/collection.h"

namespace flowrun {

NodeSpec files_spec();

/// The start of a declaration for another source that lists files as `files` does, by name.
NodeSpec file_source_spec();

/// Whether the node is `files`, or such another source.
bool lists_files(const GraphNode& node);

/// Whether it is such a source, but reads the standard input.
bool reads_pipe(const GraphNode& node);

/// What an option `path` names; empty if it is malformed.
std::vector<CollectionRequest::Part> read_data_parts(const Literal& option);

/// What such a node asks for.
CollectionRequest files_request(const GraphNode& node);

}  // namespace flowrun
