#pragma once

#include "tools/flowrun/arguments.h"

namespace flowrun {

/// Runs the command once for each point of its grid, each in a process of its own, and compares
/// the runs. Returns the exit status.
int run_sweep(const Arguments& arguments);

}  // namespace flowrun
