#pragma once

#include <string>
#include <vector>

namespace flowrun {

/// Runs this program again as `count` ranks on this machine, with the same `arguments`, and returns
/// the job's exit status once none is left. They talk over loopback only, get its stop signals,
/// and die with it.
int launch_ranks(int count, const std::vector<std::string>& arguments);

}  // namespace flowrun
