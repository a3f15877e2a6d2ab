#pragma once

#include <string>

#include "core/draw/draw_options.h"
#include "core/graph.h"

namespace flowrun {

/// Where a drawing goes.
struct DrawingOutput {
  std::string file;    ///< Empty for standard output.
  std::string format;  ///< "dot", "mermaid", "svg" or "png"
  bool overwrite = false;
};

/// The format that the file's name asks for. Throws InputError if it is unknown.
std::string format_of_file(const std::string& file);

void write_drawing(const Graph& graph, const DrawOptions& options, const DrawingOutput& output);

}  // namespace flowrun
