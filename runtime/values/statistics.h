#pragma once

#include <string>

#include "runtime/value.h"

namespace flowrun {

/// A tensor's type and shape, as in "float32 [4, 1, 24000] at 24000 Hz".
std::string type_and_shape(const Value& tensor);

/// Its mean, deviation, extremes and zeros without the padding, and what is not finite. A complex
/// number counts by its magnitude.
std::string statistics(const Value& tensor);

}  // namespace flowrun
