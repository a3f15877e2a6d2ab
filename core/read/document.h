#pragma once

#include <filesystem>

#include "core/literal.h"
#include "core/report.h"

namespace flowrun {

/// A graph file laid over the file it extends and those it includes, as one table. Every param in
/// it is a declaration, and `seed` and `init` are among them. A file that cannot be read is fatal.
Literal read_document(const std::filesystem::path& file, const std::filesystem::path& recipes,
                      Report& report);

/// Reports top-level keys that mean nothing, and bad names of flows and subgraphs.
void check_sections(const Literal& document, Report& report);

}  // namespace flowrun
