#pragma once

#include <cstdint>
#include <vector>

#include "nodes/corpus/listing.h"

namespace flowrun {

/// Some rows of a listing.
struct ListedFiles {
  const Listing* listing;
  std::vector<std::uint32_t> rows;
};

/// For each of the `files`, whether it holds what one of the `others` does: it is the same file
/// under any name, a copy, another chunk or format of it, or sounds the same under the same name.
std::vector<bool> find_twins(const ListedFiles& files, const std::vector<ListedFiles>& others);

}  // namespace flowrun
