#include "tools/graphdot/output.h"

#include <fmt/format.h>
#include <unistd.h>

#include <cctype>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <system_error>

#include "core/draw/dot.h"
#include "core/draw/graphviz.h"
#include "core/draw/mermaid.h"
#include "runtime/result_writer.h"

namespace flowrun {
namespace {

std::string drawing_bytes(const Graph& graph, const DrawOptions& options,
                          const std::string& format) {
  if (format == "mermaid") return draw_mermaid(graph, options);
  const std::string dot = draw_dot(graph, options);
  return format == "dot" ? dot : render_with_graphviz(dot, format);
}

}  // namespace

std::string format_of_file(const std::string& file) {
  std::string extension = std::filesystem::path(file).extension();
  for (char& c : extension) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  if (extension.empty() || extension == ".dot" || extension == ".gv") return "dot";
  if (extension == ".mmd" || extension == ".mermaid") return "mermaid";
  if (extension == ".svg" || extension == ".png") return extension.substr(1);
  throw InputError(
      fmt::format("cannot write a {} file; end the name in .dot, .mmd, .svg or .png", extension));
}

void write_drawing(const Graph& graph, const DrawOptions& options, const DrawingOutput& output) {
  if (output.file.empty() && output.format == "png" && ::isatty(STDOUT_FILENO) != 0)
    throw InputError("a terminal cannot show a PNG; add -o FILE.png");
  const std::string bytes = drawing_bytes(graph, options, output.format);
  if (output.file.empty()) {
    if (!(std::cout << bytes << std::flush))
      throw std::runtime_error("cannot write to standard output");
  } else if (!std::filesystem::is_other(output.file)) {
    ResultWriter results("graphdot " + weakly_canonical(graph.file).string(), output.overwrite);
    results.protect(graph.file);
    results.write(output.file, bytes);
  } else if (!(std::ofstream(output.file, std::ios::binary) << bytes << std::flush)) {
    throw std::system_error(errno, std::generic_category(),
                            fmt::format("cannot write '{}'", output.file));
  }
}

}  // namespace flowrun
