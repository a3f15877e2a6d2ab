#include <fmt/format.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <CLI/CLI.hpp>
#include <array>
#include <cstdio>
#include <fstream>
#include <iostream>
#include <memory>
#include <system_error>

#include "core/draw/dot.h"
#include "core/load.h"
#include "core/text.h"
#include "runtime/registry.h"

namespace flowrun {
namespace {

constexpr int failed = 1;
constexpr int bad_input = 2;

struct CloseFile {
  void operator()(std::FILE* file) const { (void)std::fclose(file); }
};

/// Runs Graphviz on the drawing. A temporary file carries it, so that an early exit breaks no pipe.
void render(const std::string& drawing, const std::string& format, const std::string& file) {
  const std::unique_ptr<std::FILE, CloseFile> input(std::tmpfile());
  if (!input || std::fputs(drawing.c_str(), input.get()) < 0 ||
      std::fseek(input.get(), 0, SEEK_SET) != 0) {
    throw std::system_error(errno, std::generic_category(), "cannot write a temporary file");
  }
  std::array<std::string, 3> words = {"dot", "-T" + format, "-o" + file};
  std::array<char*, 4> argv = {words[0].data(), words[1].data(), words[2].data(), nullptr};
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, fileno(input.get()), STDIN_FILENO);
  pid_t child = 0;
  const int error = posix_spawnp(&child, argv[0], &actions, nullptr, argv.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) {
    throw std::runtime_error(
        fmt::format("cannot run Graphviz's dot ({}); install it with 'sudo apt install graphviz', "
                    "or write a .dot file",
                    std::generic_category().message(error)));
  }
  int status = 0;
  if (waitpid(child, &status, 0) < 0 || status != 0)
    throw std::runtime_error(fmt::format("Graphviz's dot could not write '{}'", file));
}

void write_drawing(const std::string& drawing, const std::string& file) {
  if (file.empty()) {
    if (!(std::cout << drawing << std::flush))
      throw std::runtime_error("cannot write to standard output");
    return;
  }
  std::string extension = std::filesystem::path(file).extension();
  for (char& c : extension) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  if (extension == ".svg" || extension == ".png") {
    render(drawing, extension.substr(1), file);
  } else if (extension != ".dot" && extension != ".gv" && !extension.empty()) {
    throw InputError(
        fmt::format("cannot write a {} file; end the name in .dot, .svg or .png", extension));
  } else if (!(std::ofstream(file) << drawing << std::flush)) {
    throw std::system_error(errno, std::generic_category(), fmt::format("cannot write '{}'", file));
  }
}

int run_graphdot(int argc, char** argv) {
  LoadRequest request{.only_to_inspect = true};
  std::string graph;
  std::string output;
  CLI::App app("Draws a flowrun graph. Prints Graphviz DOT unless -o is given.", "graphdot");
  app.set_version_flag("--version", "graphdot " FLOWRUN_VERSION);
  app.add_option("graph", graph, "The graph file")->required();
  app.add_option("settings", request.overrides,
                 "name=value sets a param, flow.node.key=value any key");
  app.add_option("--preset", request.preset, "A preset of the graph");
  app.add_option("--flow", request.flow, "Draw only this flow");
  app.add_option("-o,--output", output,
                 "Write a .dot file, or a .svg or .png picture (needs Graphviz)");
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : bad_input;
  }
  request.file = graph;
  const LoadResult result = load_graph(request, Registry::instance().catalog);
  for (const Diagnostic& diagnostic : result.diagnostics) std::cerr << diagnostic.str() << '\n';
  if (!result.ok()) return bad_input;
  write_drawing(draw_dot(result.graph, request.flow), output);
  return 0;
}

}  // namespace
}  // namespace flowrun

int main(int argc, char** argv) {
  try {
    return flowrun::run_graphdot(argc, argv);
  } catch (const std::exception& error) {
    std::cerr << "graphdot: " << flowrun::printable(error.what()) << '\n';
    return dynamic_cast<const flowrun::InputError*>(&error) != nullptr ? flowrun::bad_input
                                                                       : flowrun::failed;
  }
}
