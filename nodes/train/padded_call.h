#pragma once

#include <cstdint>

#include "runtime/model.h"

namespace flowrun {

/// Calls a method so that padding changes no result, in the way that the model's `padding_use`
/// asks for, and gives the outputs their lengths. `hop` is the input's samples for each frame of
/// an output, or 0 if that is not known. Without padding, this is a plain call.
void call_without_padding(Model& model, MethodCall& call, std::int64_t hop);

}  // namespace flowrun
