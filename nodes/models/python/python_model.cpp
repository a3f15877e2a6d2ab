#include <dlfcn.h>
#include <fmt/format.h>

#include "core/text.h"
#include "nodes/models/python/embedded/entry.h"
#include "runtime/installation.h"
#include "runtime/registry.h"

namespace flowrun {
namespace {

void check_python_class(const Options& options, const std::vector<std::string>& /*wires*/,
                        const ReportError& report_error) {
  const std::string& target = options.text("class");
  const std::size_t colon = target.rfind(':');
  const std::string source = target.substr(0, colon);
  std::error_code error;
  if (colon == std::string::npos || colon == 0 || colon + 1 == target.size()) {
    report_error("class", in_quotes(target) + " does not name a file and a class",
                 R"(write class = "my_net.py:Net", or "package.module:Net")");
  } else if (source.ends_with(".py") && !std::filesystem::is_regular_file(source, error)) {
    report_error("class", "there is no file " + in_quotes(source),
                 "name it starting from the graph's folder, or from the working directory");
  }
  if (!options.literal("args").is<Literal::Table>())
    report_error("args", "args must be a table", "write args = { width = 32 }");
}

/// Python is loaded only now, so that flowrun runs without it. It stays loaded for good.
decltype(&flowrun_python_model) load_python_module() {
  const std::filesystem::path file = engine_folder() / "libflowrun_python.so";
  if (!exists(file)) {
    throw InputError(
        "this flowrun was built without Python; build it with the LibTorch of a Python environment "
        "that has Python's headers and library (python3-dev)");
  }
  // Python's own extension modules look for its symbols among the global ones.
  void* library = ::dlopen(file.c_str(), RTLD_NOW | RTLD_GLOBAL);
  void* entry = library != nullptr ? ::dlsym(library, "flowrun_python_model") : nullptr;
  if (entry == nullptr) throw InputError(fmt::format("cannot load Python: {}", ::dlerror()));
  return reinterpret_cast<decltype(&flowrun_python_model)>(entry);
}

ModelSpec python_model_spec() {
  return {.type = "python",
          .help = "A torch.nn.Module, run in an embedded Python. It runs the file's code",
          .options = {{"class", OptionKind::file, R"("my_net.py:Net", or "package.module:Net")"},
                      {"args", OptionKind::any, "A table of keyword arguments for the constructor",
                       Literal::Table{}},
                      {"outputs", OptionKind::texts, "Names for the parts of a returned tuple",
                       Literal::List{}}},
          .methods = {{.name = "forward",
                       .help = "Calls the module with the wires, by name or else in their order",
                       .outputs = {spread_as(Spread::by_shape,
                                             {"value", "The result, or its first part"})}}},
          .check = check_python_class,
          .open = true};
}

struct PythonModelType {
  PythonModelType() noexcept {
    Registry::instance().add(python_model_spec(), [](const Options& options, const Random& random) {
      return std::unique_ptr<Model>(load_python_module()(options, random, engine_folder()));
    });
  }
};

const PythonModelType python_model_type;

}  // namespace
}  // namespace flowrun
