#pragma once

#include <cstdint>
#include <vector>

#include "nodes/corpus/listing.h"

namespace flowrun {

/// Gives each recording a turn for every `seconds` of it, and at least one. Returns the running
/// sums of the turns, or nothing if all have one. Only a few files of each format are opened; the
/// others' lengths follow from their sizes. Throws IoError.
std::vector<std::int64_t> turns_by_length(const Listing& listing,
                                          const std::vector<std::uint32_t>& rows, double seconds);

}  // namespace flowrun
