#pragma once

#include <filesystem>

namespace flowrun {

/// Adds a plugin's types to the registry, once, and keeps it loaded. Throws InputError with the
/// reason; a library that was not built against this very flowrun is refused before any of it runs.
void load_plugin(const std::filesystem::path& file);

}  // namespace flowrun
