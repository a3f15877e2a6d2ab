#pragma once

#include <string_view>

#include "nodes/corpus/listing.h"

namespace flowrun {

bool is_manifest_name(std::string_view name);

/// Reads a manifest, which may be gzipped, and works out where its paths lead. No name in the
/// result is absolute or leads out of the root.
Listing list_manifest(const ListingRequest& request);

}  // namespace flowrun
