#include <ATen/ops/full.h>
#include <ATen/ops/tensor.h>
#include <fmt/format.h>
#include <pybind11/embed.h>
#include <pybind11/stl.h>
#include <torch/headeronly/version.h>

#include "core/environment.h"
#include "nodes/layers/batch_norm.h"
#include "nodes/models/python/embedded/convert.h"
#include "nodes/models/python/embedded/entry.h"
#include "runtime/batch_share.h"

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
  const std::int64_t first_item = call.share.places().front();
  return first_item == 0 ? seed : Random(seed).at(first_item).bits();
}

/// Batch norm over the items of all ranks, for the length of one call; None in a lone process.
py::object synchronized_norm(const BatchShare& share) {
  if (!share.split()) return py::none();
  return py::cpp_function([share](const Tensor& input, const std::optional<Tensor>& mean,
                                  const std::optional<Tensor>& variance, double momentum,
                                  double epsilon) {
    return normalize_across_ranks(input, share, mean.value_or(Tensor()),
                                  variance.value_or(Tensor()), momentum, {}, epsilon);
  });
}

std::vector<std::string> wire_names(const MethodCall& call) {
  std::vector<std::string> names;
  for (const NamedValue& input : call.ports.inputs()) names.push_back(input.name);
  return names;
}

/// Of the first input with padding, or else the last axis of the first that has items.
Value item_lengths(const std::vector<NamedValue>& inputs) {
  Value full;
  for (const auto& [name, value] : inputs) {
    if (!value.is_tensor() || value.tensor().dim() < 2) continue;
    const std::int64_t items = value.tensor().size(0);
    if (value.padded()) return at::tensor(value.lengths().per_item(items), at::kLong);
    if (full.absent()) full = at::full({items}, value.tensor().size(-1), at::kLong);
  }
  return full;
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

  [[nodiscard]] std::map<std::string, std::string> sources() const override {
    std::map<std::string, std::string> texts;
    in_python([&] { texts = bridge_.attr("sources").cast<decltype(texts)>(); });
    return texts;
  }

  [[nodiscard]] std::map<std::string, std::string> tied_names() const override {
    std::map<std::string, std::string> names;
    in_python([&] { names = bridge_.attr("tied_names")().cast<decltype(names)>(); });
    return names;
  }

  [[nodiscard]] PaddingUse padding_use(const MethodCall& call) const override {
    PaddingUse use = PaddingUse::apart;
    in_python([&] {
      if (takes_lengths(call)) {
        use = PaddingUse::masked;
      } else if (call.training && bridge_.attr("keeps_state")().cast<bool>()) {
        use = PaddingUse::repeated;
      }
    });
    return use;
  }

  [[nodiscard]] TensorMap memory() override {
    TensorMap tensors;
    in_python([&] { tensors = bridge_.attr("memory").attr("lend")().cast<TensorMap>(); });
    return tensors;
  }

  void call(MethodCall& call) override {
    in_python([&] {
      py::dict inputs;
      for (const std::string& name : wire_names(call))
        inputs[py::str(name)] = to_python(call.ports.in(name));
      if (takes_lengths(call)) inputs["lengths"] = to_python(item_lengths(call.ports.inputs()));
      const std::vector<std::string>& wanted = call.ports.output_names();
      const py::list results = bridge_.attr("call")(call.method, inputs, wanted, call.training,
                                                    seed_for(call), synchronized_norm(call.share));
      for (std::size_t i = 0; i < wanted.size(); ++i)
        call.ports.out(wanted[i], like_an_input(from_python(results[i]), call.ports.inputs()));
    });
  }

 private:
  [[nodiscard]] bool takes_lengths(const MethodCall& call) const {
    return bridge_.attr("takes_lengths")(call.method, wire_names(call)).cast<bool>();
  }

  py::handle bridge_;
};

}  // namespace
}  // namespace flowrun

flowrun::Model* flowrun_python_model(const flowrun::Options& options, const flowrun::Random& random,
                                     const std::filesystem::path& folder) {
  return new flowrun::ModuleModel(options, random, folder);
}
