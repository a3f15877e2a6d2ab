#include "nodes/python/embedded/interpreter.h"

#include <fmt/format.h>
#include <pybind11/embed.h>
#include <torch/headeronly/version.h>

#include "core/diagnostic.h"
#include "core/environment.h"

namespace flowrun {
namespace {

/// Starts Python as if it were the environment's own, and leaves the GIL free, as a backward pass
/// needs it. Python is never stopped: tensors that it knows may live until the process ends.
void start_interpreter() {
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
        .attr("get")("__package__")
        .equal(py::str("flowrun_bridge"));
  };
  while (!trace.is_none() && in_bridge(trace)) trace = trace.attr("tb_next");
  const py::object lines =
      py::module_::import("traceback").attr("format_exception")(error.type(), error.value(), trace);
  const py::object text = py::str("").attr("join")(lines).attr("rstrip")();
  return (trace.is_none() ? "" : "\n") +
         text.attr("encode")("utf-8", "backslashreplace").cast<std::string>();
}

}  // namespace

void start_python(const std::filesystem::path& folder) {
  start_interpreter();
  in_python([&] {
    const py::object path = py::module_::import("sys").attr("path");
    if (!path.contains(folder.string())) path.attr("append")(folder.string());
    from_bridge("loading", "check_torch")(TORCH_VERSION);
  });
}

void in_python(const std::function<void()>& work) {
  const py::gil_scoped_acquire gil;
  try {
    work();
  } catch (const py::error_already_set& error) {
    throw std::runtime_error(traceback_of(error));
  }
}

py::object from_bridge(const char* module, const char* name) {
  return py::module_::import(fmt::format("flowrun_bridge.{}", module).c_str()).attr(name);
}

}  // namespace flowrun
