#pragma once

#include "core/load.h"
#include "runtime/host/settings.h"

namespace flowrun {

/// Opens a graph in order to run it: finds the run folder that the command means, which goes into
/// `settings`, and brings the graph in line with what is stored there.
LoadResult open_run(LoadRequest request, RunSettings& settings);

}  // namespace flowrun
