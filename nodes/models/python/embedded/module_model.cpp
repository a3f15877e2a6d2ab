#include <fmt/format.h>
#include <pybind11/embed.h>
#include <torch/headeronly/version.h>

#include "core/environment.h"
#include "nodes/models/python/embedded/convert.h"
#include "nodes/models/python/embedded/entry.h"
#include "runtime/ranks/batch_share.h"

namespace flowrun {
namespace {

/// Starts Python as if it were the environment's own, and leaves the GIL free, as a backward pass
/// needs it. Python is never stopped: tensors that it knows may live until the process ends.
void start_python() {
  if (Py_IsInitialized() != 0) return;
  const std::string python = environment_variable("FLOWRUN_PYTHON").value_or(FLOWRUN_PYTHON);
  if (!std::filesystem::exists(python)) {
    throw InputError(fmt::format(
        "there is no Python at '{}'; set FLOWRUN_PYTHON to a Python {}.{} that has PyTorch {}",
        python, PY_MAJOR_VERSION, PY_MINOR_VERSION, TORCH_VERSION));
  }
  PyConfig config;
  PyConfig_InitPythonConfig(&config);
  config.install_signal_handlers = 0;
  config.configure_c_stdio = 0;
  config.buffered_stdio = 0;
  config.parse_argv = 0;
  PyConfig_SetBytesString(&config, &config.program_name, python.c_str());
  py::initialize_interpreter(&config, 0, nullptr, /*add_program_dir_to_path=*/false);
  PyEval_SaveThread();
}

/// The traceback as Python prints it, from the first frame that is not the bridge's own.
std::string traceback_of(const py::error_already_set& error) {
  py::object trace = error.trace() ? error.trace() : py::none();
  const auto in_bridge = [](const py::object& frame) {
    return frame.attr("tb_frame")
        .attr("f_globals")
        .attr("get")("__name__")
        .equal(py::str("bridge"));
  };
  while (!trace.is_none() && in_bridge(trace)) trace = trace.attr("tb_next");
  const py::object lines =
      py::module_::import("traceback").attr("format_exception")(error.type(), error.value(), trace);
  const py::object text = py::str("").attr("join")(lines).attr("rstrip")();
  return (trace.is_none() ? "" : "\n") +
         text.attr("encode")("utf-8", "backslashreplace").cast<std::string>();
}

template <class Work>
void in_python(const Work& work) {
  const py::gil_scoped_acquire gil;
  try {
    work();
  } catch (const py::error_already_set& error) {
    throw std::runtime_error(traceback_of(error));
  }
}

/// A result as long as an audio input is audio like it.
Value like_an_input(Value result, const std::vector<NamedValue>& inputs) {
  for (const NamedValue& input : inputs) {
    if (result.is_tensor() && input.value.is_audio() &&
        input.value.tensor().sizes() == result.tensor().sizes())
      return input.value.with(result.tensor());
  }
  return result;
}

/// PyTorch's draws cannot be made item by item, but no two ranks may make the same ones.
std::uint64_t seed_for(MethodCall& call) {
  const std::uint64_t seed = call.random.bits();
  const std::int64_t first_item = BatchShare::current().places().front();
  return first_item == 0 ? seed : Random(seed).at(first_item).bits();
}

class ModuleModel : public Model {
 public:
  ModuleModel(const Options& options, const Random& random, const std::filesystem::path& folder) {
    start_python();
    in_python([&] {
      const py::dict globals = py::module_::import("runpy").attr("run_path")(
          (folder / "flowrun_bridge.py").string(), py::arg("run_name") = "bridge");
      globals["check_torch"](TORCH_VERSION);
      py::object bridge =
          globals["Bridge"](to_python(options.literal("class")), to_python(options.literal("args")),
                            to_python(options.literal("outputs")), random.at("init").bits());
      const Scope scope(*this, random);
      for (const py::handle entry : bridge.attr("tensors")()) {
        const auto [name, tensor, trained] = entry.cast<std::tuple<std::string, Tensor, bool>>();
        scope.adopt(name, tensor,
                    trained ? ModelTensor::Role::parameter : ModelTensor::Role::buffer);
      }
      bridge_ = bridge.release();
    });
  }
  ModuleModel(const ModuleModel&) = delete;
  ModuleModel& operator=(const ModuleModel&) = delete;

  ~ModuleModel() override {
    const PyGILState_STATE gil = PyGILState_Ensure();
    Py_XDECREF(bridge_.ptr());
    PyGILState_Release(gil);
  }

  void call(MethodCall& call) override {
    in_python([&] {
      py::dict inputs;
      for (const NamedValue& input : call.ports.inputs()) {
        // `grad` is the forward node's own.
        if (input.name != "grad") inputs[py::str(input.name)] = to_python(input.value);
      }
      const std::vector<std::string>& wanted = call.ports.output_names();
      const py::list results =
          bridge_.attr("call")(call.method, inputs, wanted, call.training, seed_for(call));
      for (std::size_t i = 0; i < wanted.size(); ++i)
        call.ports.out(wanted[i], like_an_input(from_python(results[i]), call.ports.inputs()));
    });
  }

 private:
  py::handle bridge_;
};

}  // namespace
}  // namespace flowrun

flowrun::Model* flowrun_python_model(const flowrun::Options& options, const flowrun::Random& random,
                                     const std::filesystem::path& folder) {
  return new flowrun::ModuleModel(options, random, folder);
}
