#pragma once

#include <string>
#include <vector>

#include "core/graph.h"

namespace flowrun {

/// One way in which a start of a run differs from the one before.
struct Change {
  std::string what;
  bool harmless = false;
};

/// Key by key.
std::vector<Change> setting_changes(const std::vector<Setting>& before,
                                    const std::vector<Setting>& now);

}  // namespace flowrun
