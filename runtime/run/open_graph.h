#pragma once

#include "core/load.h"

namespace flowrun {

/// `load_graph` as the tools call it: with every registered type, the shipped recipes and the
/// graph's plugins.
LoadResult open_graph(LoadRequest request);

}  // namespace flowrun
