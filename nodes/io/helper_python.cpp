#include "nodes/io/helper_python.h"

#include <filesystem>

#include "core/environment.h"
#include "runtime/installation.h"

namespace flowrun {

std::vector<std::string> python_command(const std::string& script) {
  const std::string built_with = FLOWRUN_BUILD_PYTHON;
  return {environment_variable("FLOWRUN_PYTHON")
              .value_or(std::filesystem::exists(built_with) ? built_with : "python3"),
          engine_folder() / script};
}

}  // namespace flowrun
