#include "nodes/layers/function_layer.h"

#include "runtime/registry.h"

namespace flowrun {

void add_function_layer(LayerSpec spec, LayerFunction function,
                        std::function<Timing(const Options&)> timing) {
  auto make = [type = spec.type, function = std::move(function), timing = std::move(timing)](
                  const Options& options, const Scope& scope) {
    return std::make_unique<FunctionLayer>(
        scope, type, timing ? timing(options) : Timing::global(),
        [function, options](const Value& input, const LayerCall& call) {
          return function(input, options, call);
        });
  };
  Registry::instance().add(std::move(spec), std::move(make));
}

}  // namespace flowrun
