#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>

#include "core/spec.h"
#include "runtime/layer.h"
#include "runtime/model.h"
#include "runtime/node.h"

namespace flowrun {

/// Every node, model, optimizer and layer type of this process: its declaration, and how to build
/// one.
struct Registry {
  template <class Factory>
  using ByType = std::map<std::string, std::function<Factory>, std::less<>>;

  Catalog catalog;
  ByType<std::unique_ptr<Node>(const NodeSetup&)> nodes;
  ByType<std::unique_ptr<Model>(const Options&, const Random&)> models;
  ByType<std::unique_ptr<Optimizer>(const OptimizerSetup&)> optimizers;
  ByType<std::unique_ptr<Layer>(const Options&, const Scope&)> layers;

  static Registry& instance();

  /// While a plugin loads: its types are named here, and replace those of the same name.
  std::vector<std::string>* plugin_types = nullptr;

  /// Outside plugins, each throws std::logic_error if the type's name is taken, or if an output
  /// does not declare its spread.
  void add(NodeSpec spec, decltype(nodes)::mapped_type make);
  void add(ModelSpec spec, decltype(models)::mapped_type make);
  void add(OptimizerSpec spec, decltype(optimizers)::mapped_type make);
  void add(LayerSpec spec, decltype(layers)::mapped_type make);
};

/// `const Register<Gain> gain_type;` at namespace scope adds a type. The class has a static
/// `spec()`, and a constructor from `const NodeSetup&` (or none) for a node, from
/// `(const Options&, const Random&)` for a model, from `const OptimizerSetup&` for an optimizer,
/// and from `(const Options&, const Scope&)` for a layer.
template <class Type>
struct Register {
  Register() noexcept {
    Registry::instance().add(Type::spec(), [](const auto&... setup) {
      if constexpr (std::is_constructible_v<Type, decltype(setup)...>) {
        return std::make_unique<Type>(setup...);
      } else {
        return std::make_unique<Type>();
      }
    });
  }
};

}  // namespace flowrun
