#pragma once

#include "runtime/layer.h"

namespace flowrun {

/// The option `layers` of a layer that holds others. It comes last among its options.
OptionSpec nested_layers_option(std::string help);

/// Builds such a list, with each layer under its index in `scope`.
Sequential build_layers(const Literal& list, const Scope& scope);

}  // namespace flowrun
