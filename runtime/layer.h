#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "core/spec.h"
#include "runtime/model.h"
#include "runtime/onnx.h"

namespace flowrun {

/// A part of a network that takes one signal and gives one. It declares its tensors in a `Scope` as
/// it is built, and a copy shares them. With a static `spec()` it can be registered, and a graph's
/// `layers` can then list it.
class Layer {
 public:
  virtual ~Layer() = default;

  /// In a stream, `input` is the next piece. The result is what that completes; either may be
  /// absent. Together the results are those of the whole signal.
  [[nodiscard]] Value apply(const Value& input, const LayerCall& call) const;
  /// The same for a tensor without padding; an undefined one stands for an absent value.
  Tensor operator()(const Tensor& input, const LayerCall& call = {}) const;

  /// Adds its inference to a graph. By default it throws InputError.
  [[nodiscard]] virtual OnnxValue to_onnx(const OnnxValue& input) const;

  [[nodiscard]] const Timing& timing() const { return timing_; }
  /// Such as "3 (conv1d)", for messages.
  [[nodiscard]] const std::string& label() const { return label_; }

 protected:
  /// For the constructor. `description` starts with the layer's type. A layer that declares no
  /// timing counts as global.
  void declare(const Scope& scope, const std::string& description,
               const Timing& timing = Timing::global());
  /// For a layer that has no place of its own in the tree.
  void declare(const Timing& timing) { timing_ = timing; }

  /// On a whole signal, whose padding is zeros. The result has the lengths that its items would
  /// have alone. Throws InputError for an input that does not fit.
  [[nodiscard]] virtual Value forward(const Value& input, const LayerCall& call) const = 0;
  /// By default, a layer whose receptive field is bounded runs on overlapping windows, and any
  /// other waits for the last piece. A recurrent layer overrides this, and keeps its `state`.
  [[nodiscard]] virtual Tensor forward_piece(const Tensor& piece, const LayerCall& call) const;
  /// Undefined at the first piece.
  [[nodiscard]] Tensor& state(const LayerCall& call, std::string_view name) const;
  /// For the result of any further way to call the layer.
  [[nodiscard]] const LayerProbe& probe() const { return probe_; }

 private:
  LayerProbe probe_;
  Timing timing_ = Timing::global();
  std::string label_;
};

/// Layers in a row. Its timing and its streaming follow from theirs.
class Sequential : public Layer {
 public:
  using Layers = std::span<const std::shared_ptr<const Layer>>;

  /// One that has no place of its own in the tree.
  Sequential() { declare(Timing()); }
  explicit Sequential(const Scope& scope, std::string description = "sequential");

  void add(std::shared_ptr<const Layer> layer);
  template <class Type>
    requires std::is_base_of_v<Layer, Type>
  void add(Type layer) {
    add(std::make_shared<const Type>(std::move(layer)));
  }

  [[nodiscard]] OnnxValue to_onnx(const OnnxValue& input) const override;

  [[nodiscard]] Layers layers() const { return layers_; }
  /// Runs some of them on a whole signal, and names the one that fails.
  static Value run(Layers layers, Value signal, const LayerCall& call = {});

 protected:
  [[nodiscard]] Value forward(const Value& input, const LayerCall& call) const override;
  [[nodiscard]] Tensor forward_piece(const Tensor& piece, const LayerCall& call) const override;

 private:
  std::optional<Scope> scope_;
  std::string description_;
  std::vector<std::shared_ptr<const Layer>> layers_;
};

/// Joins along the last axis. Either may be undefined.
Tensor appended(const Tensor& signal, const Tensor& more);

}  // namespace flowrun
