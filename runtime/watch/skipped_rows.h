#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace flowrun {

/// The cells of the first rows of skipped.csv, below its header, as the text that they stand for.
std::vector<std::vector<std::string>> first_skipped_rows(const std::filesystem::path& file,
                                                         std::size_t most);

}  // namespace flowrun
