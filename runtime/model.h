#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/batch_share.h"
#include "runtime/ports.h"
#include "runtime/random.h"
#include "runtime/timing.h"
#include "runtime/value.h"

namespace flowrun {

/// One named tensor of a model.
struct ModelTensor {
  enum class Role {
    parameter,
    buffer,  ///< Changed by the model itself, and put back when a non-finite step is undone.
    lasting_buffer,  ///< Keeps its changes when a step is undone, as long as they are finite.
  };

  std::string name;
  Tensor tensor;
  Role role = Role::parameter;
};

/// What a method keeps between the pieces of one long item. It may yield less than a piece's share
/// of its outputs, and the rest with later pieces.
struct Stream {
  TensorMap memory;   ///< Empty at the first piece.
  bool ends = false;  ///< This is the last piece.
};

/// What a layer is told besides its input. The default is inference on a whole signal.
struct LayerCall {
  bool training = false;
  Random* random = nullptr;  ///< Null only outside training.
  const BatchShare* share = &BatchShare::whole();
  Stream* stream = nullptr;
  bool again = false;
};

/// One call of a model's method.
struct MethodCall {
  std::string_view method;
  Ports& ports;
  bool training;
  Random& random;
  Stream* stream = nullptr;  ///< Null when the inputs are whole.
  bool again = false;        ///< An earlier call had other items of the same batch.
  const BatchShare& share = BatchShare::whole();  ///< This rank's share of the inputs.

  operator LayerCall() const { return {training, &random, &share, stream, again}; }
};

/// How `forward` hands a method a batch that has padding.
enum class PaddingUse {
  apart,     ///< The items of each length in a call of their own, without padding.
  repeated,  ///< In one call, in which each item repeats itself in place of its padding.
  masked,    ///< In one call, with zeros as padding. The method heeds its inputs' `lengths`.
};

/// What a layer has declared of itself, at its place in a model's tree of names.
struct LayerInfo {
  std::string description;
  std::optional<Timing> timing = {};
};

/// Is told each layer's output, with the layer's place in its model.
using LayerWatcher = std::function<void(const std::string& layer, const Value& output)>;

/// Named tensors, and the methods that its ModelSpec declares. The runtime loads, updates and
/// restores the tensors in place and moves them with `set_data`, so a model must keep them, and
/// must keep all that changes as it runs in them.
class Model {
 public:
  virtual ~Model() = default;

  virtual void call(MethodCall& call) = 0;
  /// By name, the code that it runs besides flowrun's own, so that a resume can tell a change.
  [[nodiscard]] virtual std::map<std::string, std::string> sources() const { return {}; }

  /// Further names under which a file may hold a tensor, each with the name that it has here.
  [[nodiscard]] virtual std::map<std::string, std::string> tied_names() const { return {}; }

  /// By default `apart`, except in training for a model with buffers, which may learn from the
  /// batch as a whole.
  [[nodiscard]] virtual PaddingUse padding_use(const MethodCall& call) const;
  /// That of the layers which a method runs, if it is one signal's way through them.
  [[nodiscard]] virtual std::optional<Timing> timing(std::string_view /*method*/) const {
    return {};
  }

  /// For a method that no declaration knows: it takes consecutive pieces of whole hops with a
  /// `stream`.
  [[nodiscard]] virtual bool keeps_place(std::string_view /*method*/) const { return false; }

  /// Its inference as ONNX, by the files' names. A codec's encoder gets the `bandwidth` in kbps, or
  /// its highest for 0. Throws InputError if it has no such form.
  [[nodiscard]] virtual std::map<std::string, std::string> onnx_files(double bandwidth);

  /// By their places, which are the starts of their tensors' names.
  [[nodiscard]] const std::map<std::string, LayerInfo>& layers() const { return layers_; }
  /// For `--inspect`: the places of its layers, and a way to see their outputs from now on.
  [[nodiscard]] virtual std::vector<std::string> layer_names() const;
  virtual void watch_layers(const LayerWatcher& watcher) { watcher_ = watcher; }

  [[nodiscard]] const std::vector<ModelTensor>& tensors() const { return tensors_; }
  [[nodiscard]] std::vector<Tensor> parameters() const;
  [[nodiscard]] TensorMap state() const;
  /// What calls change besides, which a resumed run needs but which is no part of the weights. The
  /// runtime reads these tensors, or restores them in place, before it calls the model again.
  [[nodiscard]] virtual TensorMap memory() { return {}; }

 private:
  friend class Scope;
  friend class LayerProbe;
  LayerWatcher watcher_;
  std::vector<ModelTensor> tensors_;
  std::map<std::string, LayerInfo> layers_;
};

/// Hands a layer's output to whoever watches its model, and returns it.
class LayerProbe {
 public:
  LayerProbe() = default;
  LayerProbe(const Model& model, std::string layer) : model_(&model), layer_(std::move(layer)) {}

  template <class Output>
  Output operator()(Output output) const {
    if (model_ != nullptr && model_->watcher_) model_->watcher_(layer_, output);
    return output;
  }

 private:
  const Model* model_ = nullptr;
  std::string layer_;
};

/// A place in a model's tree of names, where layers declare their tensors as they are built.
class Scope {
 public:
  Scope(Model& model, const Random& random) : model_(&model), random_(random) {}

  [[nodiscard]] Scope operator/(std::string_view name) const;
  [[nodiscard]] Scope operator/(std::int64_t index) const { return *this / std::to_string(index); }

  /// Such as "encoder.model.3"; empty at the root.
  [[nodiscard]] std::string name() const { return prefix_.substr(0, prefix_.size() - 1); }
  /// Says what stands at this place, for `--describe`.
  void describe(LayerInfo layer) const { model_->layers_[name()] = std::move(layer); }
  [[nodiscard]] LayerProbe probe() const { return {*model_, name()}; }

  /// Draws for initialising the tensor `name`; they do not depend on the order of building.
  [[nodiscard]] Random random(std::string_view name) const;

  /// These return the tensor that the layer must keep.
  [[nodiscard]] Tensor parameter(std::string_view name, const Tensor& initial) const;
  [[nodiscard]] Tensor buffer(std::string_view name, const Tensor& initial,
                              ModelTensor::Role role = ModelTensor::Role::buffer) const;
  /// Declares a tensor that exists already, without copying it.
  void adopt(std::string_view name, const Tensor& tensor, ModelTensor::Role role) const;

 private:
  Model* model_;
  Random random_;
  std::string prefix_;
};

}  // namespace flowrun
