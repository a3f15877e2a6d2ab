#pragma once

#include <string_view>

#include "runtime/random.h"
#include "runtime/value.h"

namespace flowrun {

struct FunctionContext {
  Random stream;  ///< The same at every step.
  Random random;  ///< This step's or item's.
  at::Device device;
};

/// Whether `call_tensor_function` knows the name.
bool has_tensor_function(std::string_view name);

/// The functions of the expression language that take or make tensors, or draw.
Value call_tensor_function(std::string_view name, const Value::List& args,
                           FunctionContext& context);

}  // namespace flowrun
