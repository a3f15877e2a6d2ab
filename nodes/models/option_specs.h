#pragma once

#include <string>
#include <utility>

#include "core/spec.h"

// Short ways to declare a model's options and ports.
namespace flowrun {

/// An option that stored weights bring along.
inline OptionSpec shape_option(std::string name, OptionKind kind, std::string help,
                               Literal default_value, Range range = between(1, 1 << 20)) {
  return {.name = std::move(name),
          .kind = kind,
          .help = std::move(help),
          .default_value = std::move(default_value),
          .range = range,
          .of_weights = true};
}

/// An input that no gradient flows into.
inline PortSpec plain_input(std::string name, std::string help, bool optional = false) {
  return {.name = std::move(name),
          .help = std::move(help),
          .optional = optional,
          .gradient = Gradient::stops};
}

}  // namespace flowrun
