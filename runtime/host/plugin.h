#pragma once

#include <filesystem>
#include <string>

namespace flowrun {

/// Adds a plugin's types to the registry, once, and keeps it loaded. Throws InputError with the
/// reason; a library that was not built against this very flowrun is refused before any of it runs.
void load_plugin(const std::filesystem::path& file);

/// The file of the plugin that added a type; empty for any other type.
std::filesystem::path plugin_with(const std::string& type);

/// Names this build of flowrun, for which plugins are built.
std::string engine_stamp();

}  // namespace flowrun
