#pragma once

#include <string>
#include <vector>

namespace flowrun {

/// The command that runs one of flowrun's scripts in the user's Python.
std::vector<std::string> python_command(const std::string& script);

}  // namespace flowrun
