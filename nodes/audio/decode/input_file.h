#pragma once

// For plugins that include it under this name.
#include "nodes/data/input_file.h"  // IWYU pragma: export
