#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/load.h"
#include "runtime/host/settings.h"

namespace flowrun {

struct Arguments {
  enum class Action { run, compare, check, help, list, describe, schema, reference };

  Action action = Action::run;
  LoadRequest load;
  RunSettings run;
  std::vector<std::string> sweeps;  ///< "lr=1e-3,3e-4"
  std::vector<std::filesystem::path> compared;
  std::string described;           ///< The type to describe.
  std::vector<std::string> words;  ///< The command line as it was given.
  std::string usage;               ///< The program's own help.
};

/// Nothing if the command line has been answered already, as `--version` is. Throws InputError.
std::optional<Arguments> parse_arguments(int argc, char** argv);

}  // namespace flowrun
