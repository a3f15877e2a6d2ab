#pragma once

#include "core/check/context.h"
#include "core/load.h"

namespace flowrun {

/// Loads the graph's `plugins`. One that fails ends the load, since its types would all be unknown.
void load_plugins(const LoadRequest& request, LoadContext& load);

}  // namespace flowrun
