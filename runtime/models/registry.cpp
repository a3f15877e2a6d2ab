#include "runtime/registry.h"

#include <stdexcept>

namespace flowrun {
namespace {

template <class Specs, class Factories>
void add_type(Specs& specs, Factories& factories, typename Specs::mapped_type spec,
              typename Factories::mapped_type make, std::vector<std::string>* plugin_types) {
  const std::string type = spec.type;
  if (plugin_types != nullptr) {
    plugin_types->push_back(type);
  } else if (specs.contains(type)) {
    throw std::logic_error("the type '" + type + "' is registered twice");
  }
  specs.insert_or_assign(type, std::move(spec));
  factories.insert_or_assign(type, std::move(make));
}

void expect_spreads(const std::string& type, const std::vector<PortSpec>& outputs) {
  const auto found = std::ranges::find(outputs, Spread::undeclared, &PortSpec::spread);
  if (found == outputs.end()) return;
  throw std::logic_error(
      fmt::format("the output '{}' of the type '{}' does not say how it spreads over ranks",
                  found->name, type));
}

}  // namespace

Registry& Registry::instance() {
  static Registry registry;
  return registry;
}

void Registry::add(NodeSpec spec, decltype(nodes)::mapped_type make) {
  if (plugin_types == nullptr) expect_spreads(spec.type, spec.outputs);
  add_type(catalog.nodes, nodes, std::move(spec), std::move(make), plugin_types);
}

void Registry::add(ModelSpec spec, decltype(models)::mapped_type make) {
  for (const MethodSpec& method : spec.methods) {
    if (plugin_types == nullptr) expect_spreads(spec.type, method.outputs);
  }
  add_type(catalog.models, models, std::move(spec), std::move(make), plugin_types);
}

void Registry::add(OptimizerSpec spec, decltype(optimizers)::mapped_type make) {
  add_type(catalog.optimizers, optimizers, std::move(spec), std::move(make), plugin_types);
}

void Registry::add(LayerSpec spec, decltype(layers)::mapped_type make) {
  add_type(catalog.layers, layers, std::move(spec), std::move(make), plugin_types);
}

}  // namespace flowrun
