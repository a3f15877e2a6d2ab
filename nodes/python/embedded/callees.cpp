#include <ATen/ops/full.h>
#include <ATen/ops/tensor.h>
#include <pybind11/stl.h>

#include <algorithm>

#include "nodes/layers/batch_norm.h"
#include "nodes/python/embedded/convert.h"
#include "nodes/python/embedded/entry.h"
#include "nodes/python/embedded/interpreter.h"
#include "runtime/batch_share.h"
#include "runtime/recompute.h"

namespace flowrun {
namespace {

/// A result as long as an audio input is audio like it.
Value like_an_input(Value result, const std::vector<NamedValue>& inputs) {
  for (const NamedValue& input : inputs) {
    if (result.is_tensor() && input.value.is_audio() &&
        input.value.tensor().sizes() == result.tensor().sizes())
      return input.value.with(result.tensor());
  }
  return result;
}

/// What the bridge needs to make N ranks equal one, for the length of one call; None in a lone
/// process.
py::object share_for_python(const BatchShare& share) {
  if (!share.split()) return py::none();
  const py::cpp_function normalize([share](const Tensor& input, const std::optional<Tensor>& mean,
                                           const std::optional<Tensor>& variance, double momentum,
                                           double epsilon) {
    // The thread of an earlier exchange may need the GIL to let go of a tensor that Python knows.
    const py::gil_scoped_release unlocked;
    return normalize_across_ranks(input, share, mean.value_or(Tensor()),
                                  variance.value_or(Tensor()), momentum, {}, epsilon);
  });
  return from_bridge("ranks", "Share")(share.places(), share.owners().size(), normalize);
}

/// That of the first input which is audio.
py::object rate_among(const std::vector<NamedValue>& inputs) {
  const auto audio = std::ranges::find_if(inputs, &Value::is_audio, &NamedValue::value);
  return audio == inputs.end() ? py::object(py::none()) : py::int_(audio->value.audio().rate);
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

/// Something that the bridge can call: a module's methods, or a function.
class Callee : public Model {
 public:
  /// The caller holds the GIL.
  explicit Callee(py::object bridge) : bridge_(bridge.release()) {}
  Callee(const Callee&) = delete;
  Callee& operator=(const Callee&) = delete;

  ~Callee() override {
    const PyGILState_STATE gil = PyGILState_Ensure();
    Py_XDECREF(bridge_.ptr());
    PyGILState_Release(gil);
  }

  [[nodiscard]] std::map<std::string, std::string> sources() const override {
    std::map<std::string, std::string> texts;
    in_python([&] { texts = bridge_.attr("sources").cast<decltype(texts)>(); });
    return texts;
  }

  [[nodiscard]] PaddingUse padding_use(const MethodCall& call) const override {
    PaddingUse use = PaddingUse::apart;
    in_python([&] {
      if (asks_for("lengths", call.method, wire_names(call))) {
        use = PaddingUse::masked;
      } else if (call.training && bridge_.attr("keeps_state")().cast<bool>()) {
        use = PaddingUse::repeated;
      }
    });
    return use;
  }

  [[nodiscard]] bool keeps_place(std::string_view method) const override {
    bool keeps = false;
    in_python([&] { keeps = asks_for("state", method, {}); });
    return keeps;
  }

  void call(MethodCall& call) override {
    in_python([&] {
      py::dict wires;
      for (const auto& [name, value] : call.ports.inputs()) wires[py::str(name)] = to_python(value);
      py::dict offered;
      offered["sample_rate"] = rate_among(call.ports.inputs());
      if (asks_for("lengths", call.method, wire_names(call)))
        offered["lengths"] = to_python(item_lengths(call.ports.inputs()));
      if (call.stream != nullptr) offered["state"] = state_in(*call.stream);
      const std::vector<std::string>& wanted = call.ports.output_names();
      const py::object request =
          from_bridge("calls", "Request")(call.method, wires, offered, wanted, call.training,
                                          call.random.bits(), Recomputing::applies());
      const py::list results = bridge_.attr("call")(request, share_for_python(call.share));
      for (std::size_t i = 0; i < wanted.size(); ++i)
        call.ports.out(wanted[i], like_an_input(from_python(results[i]), call.ports.inputs()));
    });
  }

 protected:
  [[nodiscard]] py::handle bridge() const { return bridge_; }

 private:
  [[nodiscard]] bool asks_for(const char* argument, std::string_view method,
                              const std::vector<std::string>& wires) const {
    return bridge_.attr("signature")(method).attr("asks_for")(argument, wires).cast<bool>();
  }

  /// A dict that lives as long as the stream's memory, which a new file empties.
  static py::object state_in(Stream& stream) {
    Tensor& holder = stream.memory["python"];
    if (!holder.defined()) {
      holder = at::full({}, 0);
      py::cast(holder).attr("state") = py::dict();
    }
    return py::cast(holder).attr("state");
  }

  py::handle bridge_;
};

class ModuleModel : public Callee {
 public:
  ModuleModel(py::object module, const Random& random) : Callee(std::move(module)) {
    const Scope scope(*this, random);
    for (const py::handle entry : bridge().attr("tensors")()) {
      const auto [name, tensor, trained] = entry.cast<std::tuple<std::string, Tensor, bool>>();
      scope.adopt(name, tensor, trained ? ModelTensor::Role::parameter : ModelTensor::Role::buffer);
    }
  }

  [[nodiscard]] std::map<std::string, std::string> tied_names() const override {
    std::map<std::string, std::string> names;
    in_python([&] { names = bridge().attr("tied_names")().cast<decltype(names)>(); });
    return names;
  }

  [[nodiscard]] std::map<std::string, std::string> onnx_files(double bandwidth) override {
    std::map<std::string, std::string> files;
    in_python([&] {
      files = from_bridge("export", "onnx_files")(bridge(), bandwidth).cast<decltype(files)>();
    });
    return files;
  }

  [[nodiscard]] std::vector<std::string> layer_names() const override {
    std::vector<std::string> names;
    in_python([&] { names = bridge().attr("layer_names")().cast<decltype(names)>(); });
    return names;
  }

  void watch_layers(const LayerWatcher& watcher) override {
    in_python([&] {
      bridge().attr("watch_layers")(
          py::cpp_function([watcher](const std::string& layer, py::handle output) {
            watcher(layer, from_python(output));
          }));
    });
  }

  [[nodiscard]] TensorMap memory() override {
    TensorMap tensors;
    in_python([&] { tensors = bridge().attr("memory").attr("lend")().cast<TensorMap>(); });
    return tensors;
  }
};

class EmbeddedPython final : public PythonModule {
 public:
  [[nodiscard]] std::unique_ptr<Model> model(const Options& options,
                                             const Random& random) const override {
    std::unique_ptr<Model> built;
    in_python([&] {
      built = std::make_unique<ModuleModel>(
          from_bridge("model", "Bridge")(to_python(options.values), random.at("init").bits()),
          random);
    });
    return built;
  }

  [[nodiscard]] Literal facts(const Options& options) const override {
    Literal::Table facts;
    in_python([&] {
      for (const auto& [name, value] :
           py::dict(from_bridge("facts", "facts_of")(to_python(options.values))))
        facts.push_back({name.cast<std::string>(), from_python(value).literal()});
    });
    return facts;
  }

  [[nodiscard]] std::unique_ptr<Model> function(const Options& options, const Random& random,
                                                bool apart) const override {
    std::unique_ptr<Model> built;
    in_python([&] {
      const py::object type =
          apart ? from_bridge("workers", "Workers") : from_bridge("function", "Function");
      built = std::make_unique<Callee>(type(to_python(options.values), random.at("init").bits()));
    });
    return built;
  }
};

}  // namespace
}  // namespace flowrun

const flowrun::PythonModule* flowrun_python_module(const std::filesystem::path& folder) {
  static const flowrun::EmbeddedPython python;
  flowrun::start_python(folder);
  return &python;
}
