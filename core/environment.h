#pragma once

#include <optional>
#include <string>

namespace flowrun {

/// Nothing if the variable is unset or empty.
std::optional<std::string> environment_variable(const char* name);

}  // namespace flowrun
