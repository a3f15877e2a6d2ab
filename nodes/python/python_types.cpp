#include <dlfcn.h>
#include <fmt/format.h>

#include "core/environment.h"
#include "core/read/table.h"
#include "core/text.h"
#include "nodes/python/embedded/entry.h"
#include "nodes/train/padded_call.h"
#include "runtime/installation.h"
#include "runtime/node.h"
#include "runtime/registry.h"
#include "runtime/transfer.h"

namespace flowrun {
namespace {

/// `key` is the option that names a class or a function.
OptionCheck check_of_target(const std::string& key, const std::string& example) {
  return [=](const Options& options, const auto& /*wires*/, const ReportError& report_error) {
    const std::string& target = options.text(key);
    const std::size_t colon = target.rfind(':');
    const std::string source = target.substr(0, colon);
    std::error_code error;
    if (colon == std::string::npos || colon == 0 || colon + 1 == target.size()) {
      report_error(
          key, fmt::format("{} does not name a file and a {}", in_quotes(target), key),
          fmt::format(R"(write {0} = "mine.py:{1}", or "package.module:{1}")", key, example));
    } else if (source.ends_with(".py") && !std::filesystem::is_regular_file(source, error)) {
      report_error(key, "there is no file " + in_quotes(source),
                   "name it starting from the graph's folder, or from the working directory");
    }
    if (!options.literal("args").is<Literal::Table>())
      report_error("args", "args must be a table", "write args = { width = 32 }");
  };
}

/// Python is loaded only now, so that flowrun runs without it. It stays loaded for good.
const PythonModule& python_module() {
  const std::filesystem::path file = engine_folder() / "libflowrun_python.so";
  if (!exists(file)) {
    throw InputError(
        "this flowrun was built without Python; build it with the LibTorch of a Python environment "
        "that has Python's headers and library (python3-dev)");
  }
  if (const auto python = environment_variable("FLOWRUN_LIBPYTHON"))
    ::dlopen(python->c_str(), RTLD_NOW | RTLD_GLOBAL);
  // Python's own extension modules look for its symbols among the global ones.
  void* library = ::dlopen(file.c_str(), RTLD_NOW | RTLD_GLOBAL);
  void* entry = library != nullptr ? ::dlsym(library, "flowrun_python_module") : nullptr;
  if (entry == nullptr) throw InputError(fmt::format("cannot load Python: {}", ::dlerror()));
  return *reinterpret_cast<decltype(&flowrun_python_module)>(entry)(engine_folder());
}

std::vector<OptionSpec> fact_options() {
  const auto fact = [](std::string name, OptionKind kind, std::string help, Range range) {
    return OptionSpec{.name = std::move(name),
                      .kind = kind,
                      .help = std::move(help),
                      .range = range,
                      .optional = true};
  };
  using enum OptionKind;
  return {
      fact("sample_rate", integer, "A fact: its audio has this rate", between(1, 768'000)),
      fact("channels", integer, "A fact: its audio has this many channels", between(1, 64)),
      fact("hop", integer, "A fact: a frame stands for this many samples", between(1, 1 << 24)),
      fact("codebook_size", integer, "A fact: its codes are below this", between(2, 1 << 30)),
      fact("bandwidths", numbers, "A fact: its argument `bandwidth` takes these, in kbps",
           at_least(0)),
      fact("normalize", flag, "A fact: `encode` yields a `scale`, which `decode` needs", {}),
      fact("reach", integer, "A fact: no result depends on samples that are further away than this",
           between(0, 1 << 30))};
}

/// The keys of the model's table, and then the module's attributes.
Literal python_facts(const Options& options) {
  Literal facts = python_module().facts(options);
  for (const OptionSpec& fact : fact_options()) {
    if (options.has(fact.name)) slot(facts, fact.name) = options.literal(fact.name);
  }
  return facts;
}

OptionSpec tuple_names_option() {
  return {"outputs", OptionKind::texts, "Names for the parts of a returned tuple", Literal::List{}};
}

ModelSpec python_model_spec() {
  std::vector<OptionSpec> options = {
      {"class", OptionKind::file, R"("my_net.py:Net", or "package.module:Net")"},
      {"args", OptionKind::any, "A table of keyword arguments for the constructor",
       Literal::Table{}},
      tuple_names_option(),
      {.name = "kernels",
       .kind = OptionKind::flag,
       .help =
           "Its nn.Conv1d, nn.ConvTranspose1d and nn.Conv2d layers use flowrun's kernels on a CPU",
       .default_value = false,
       .harmless = true}};
  for (OptionSpec& fact : fact_options()) {
    fact.harmless = fact.name == "reach";
    options.push_back(std::move(fact));
  }
  std::vector<PortSpec> offered;
  for (const char* name : {"bandwidth", "level", "scale", "length", "latent"})
    offered.push_back({.name = name,
                       .help = "A method gets it only if it has an argument of this name",
                       .optional = true});
  return {.type = "python",
          .help = "A torch.nn.Module, run in an embedded Python. It runs the file's code",
          .options = std::move(options),
          .methods = {{.name = "forward",
                       .help = "Calls the module with the wires, by name",
                       .inputs = std::move(offered),
                       .outputs = {spread_as(Spread::by_shape,
                                             {"value", "The result, or its first part"})}}},
          .check = check_of_target("class", "Net"),
          .open = true,
          .facts = python_facts};
}

struct PythonModelType {
  PythonModelType() noexcept {
    Registry::instance().add(python_model_spec(), [](const Options& options, const Random& random) {
      return python_module().model(options, random);
    });
  }
};

const PythonModelType python_model_type;

class PythonFunctionNode : public Node {
 public:
  static NodeSpec spec() {
    return {
        .type = "python",
        .help =
            "Calls a Python function with the wires, by name. It runs the file's code, above "
            "`batch` in several processes.",
        .any_inputs =
            PortSpec{.name = "value", .help = "The argument of this name", .spread = Spread::items},
        .outputs = {spread_as(Spread::by_shape, {"value", "The result, or its first part"})},
        .outputs_from = Outputs::on_demand,
        .options = {{"function", OptionKind::file,
                     R"("augment.py:reverb", or "package.module:reverb")"},
                    {"args", OptionKind::any,
                     "A table of further keyword arguments; a class gets them when it is built",
                     Literal::Table{}},
                    tuple_names_option()},
        .check = check_of_target("function", "reverb")};
  }

  explicit PythonFunctionNode(const NodeSetup& setup)
      : device_(setup.device),
        function_(
            python_module().function(setup.options, setup.random, setup.node.lane == Lane::data)) {}

  void run(Call& call) override {
    MethodCall method{.method = "forward",
                      .ports = call,
                      .training = call.training(),
                      .random = call.random(),
                      .share = call.share()};
    if (call.in_data_lane()) {
      function_->call(method);
      return;
    }
    call_without_padding(*function_, method, /*hop=*/0);
    for (Value& output : call.outputs())
      output = output.map([&](const Tensor& tensor) { return to_device(tensor, device_); });
  }

  [[nodiscard]] std::map<std::string, std::string> sources() const override {
    return function_->sources();
  }

 private:
  at::Device device_;
  std::unique_ptr<Model> function_;
};

const Register<PythonFunctionNode> python_function_type;

}  // namespace
}  // namespace flowrun
