#pragma once

#include <filesystem>

// Where this flowrun's own files are. The build folder and an installation have the same layout.
namespace flowrun {

/// Holds the engine and the modules that it loads.
std::filesystem::path engine_folder();

/// Holds the shipped graphs.
std::filesystem::path recipe_folder();

}  // namespace flowrun
