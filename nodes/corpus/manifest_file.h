#pragma once

#include <filesystem>
#include <string_view>

#include "nodes/corpus/listing.h"

namespace flowrun {

bool is_manifest_name(std::string_view name);

/// Reads a manifest, which may be gzipped, and works out where its paths lead. No name in the
/// result is absolute or leads out of the root.
Listing list_manifest(const ListingRequest& request);

/// Drops spaces around a path and turns Windows' backslashes, unless the file has just that name.
/// Names that were unpacked along with the manifest may still be in its encoding.
std::string mended_path(std::string_view written, const std::filesystem::path& base,
                        const std::string& encoding);

}  // namespace flowrun
