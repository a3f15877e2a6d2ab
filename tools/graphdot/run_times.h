#pragma once

#include <filesystem>

#include "core/draw/draw_options.h"

namespace flowrun {

/// Fills in the times and shapes that a run folder holds. Throws InputError if it holds none.
void read_run_times(const std::filesystem::path& folder, DrawOptions& options);

}  // namespace flowrun
