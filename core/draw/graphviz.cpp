#include "core/draw/graphviz.h"

#include <fmt/format.h>

#include <stdexcept>

#include "core/subprocess.h"

namespace flowrun {

std::string render_with_graphviz(const std::string& dot, const std::string& format,
                                 std::optional<std::chrono::seconds> timeout) {
  try {
    ProgramResult result = run_program({"dot", "-T" + format}, dot, timeout);
    if (result.succeeded) return std::move(result.output);
    const std::string& said = result.errors;
    throw std::runtime_error(fmt::format("Graphviz's dot could not make the {} picture{}{}", format,
                                         said.empty() ? "" : ": ",
                                         said.substr(0, said.find('\n'))));
  } catch (const CannotStart& error) {
    throw std::runtime_error(
        fmt::format("cannot run Graphviz's dot ({}); install it with 'sudo apt install graphviz'. "
                    "DOT and Mermaid drawings do not need it",
                    error.what()));
  }
}

}  // namespace flowrun
