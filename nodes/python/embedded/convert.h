#pragma once

#include <torch/csrc/utils/pybind.h>

#include "runtime/value.h"

// Values on their way to and from Python. The caller holds the GIL.
namespace flowrun {

pybind11::object to_python(const Literal& literal);
pybind11::object to_python(const Value& value);

/// Throws std::invalid_argument for what no wire can carry.
Value from_python(pybind11::handle object);

}  // namespace flowrun
