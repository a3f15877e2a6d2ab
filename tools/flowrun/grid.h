#pragma once

#include <string>
#include <vector>

namespace flowrun {

/// One run of a sweep.
struct GridPoint {
  std::string name;                    ///< Of its folder: "lr=1e-3,batch=8".
  std::vector<std::string> overrides;  ///< As on a command line.
};

/// Every combination of the values in `sweeps`, such as "lr=1e-3,3e-4", with the last one changing
/// fastest. A comma within brackets or quotes parts nothing. `others` are the command's plain
/// arguments, which may not set the same keys. Throws InputError.
std::vector<GridPoint> grid_of(const std::vector<std::string>& sweeps,
                               const std::vector<std::string>& others);

}  // namespace flowrun
