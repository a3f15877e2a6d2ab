#pragma once

#include <functional>

#include "runtime/layer.h"

namespace flowrun {

/// A layer without tensors, which is a function of its input.
class FunctionLayer : public Layer {
 public:
  using Function = std::function<Value(const Value& input, const LayerCall& call)>;

  FunctionLayer(const Scope& scope, const std::string& description, const Timing& timing,
                Function function)
      : function_(std::move(function)) {
    declare(scope, description, timing);
  }

 protected:
  [[nodiscard]] Value forward(const Value& input, const LayerCall& call) const override {
    return function_(input, call);
  }

 private:
  Function function_;
};

using LayerFunction =
    std::function<Value(const Value& input, const Options& options, const LayerCall& call)>;

/// Registers a type of such layers. Without `timing`, they are global.
void add_function_layer(LayerSpec spec, LayerFunction function,
                        std::function<Timing(const Options&)> timing = {});

}  // namespace flowrun
