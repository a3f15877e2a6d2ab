#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "runtime/node.h"
#include "runtime/store/checkpoint.h"

// The list of a flow's data, frozen in the run folder: a line for each item, "name<TAB>stamp".
namespace flowrun {

/// Hashes the list without holding it.
DataFingerprint fingerprint_of(const Source& source);

void write_data_index(const std::filesystem::path& file, const Source& source);

/// What was added, removed and changed since the file was written, naming the first few of each.
std::vector<std::string> data_changes(const std::filesystem::path& file, const Source& source);

}  // namespace flowrun
