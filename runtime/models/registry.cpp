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

}  // namespace

Registry& Registry::instance() {
  static Registry registry;
  return registry;
}

void Registry::add(NodeSpec spec, decltype(nodes)::mapped_type make) {
  add_type(catalog.nodes, nodes, std::move(spec), std::move(make), plugin_types);
}

void Registry::add(ModelSpec spec, decltype(models)::mapped_type make) {
  add_type(catalog.models, models, std::move(spec), std::move(make), plugin_types);
}

void Registry::add(OptimizerSpec spec, decltype(optimizers)::mapped_type make) {
  add_type(catalog.optimizers, optimizers, std::move(spec), std::move(make), plugin_types);
}

}  // namespace flowrun
