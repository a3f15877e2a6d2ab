#pragma once

#include <filesystem>
#include <vector>

#include "runtime/result_writer.h"

namespace flowrun {

inline constexpr const char* comparison_file_name = "compare.html";

/// The writer for the page of a comparison of these paths.
ResultWriter comparison_writer(const std::vector<std::filesystem::path>& paths, bool overwrite);

/// Prints what differs between the runs beside their scores, the best run first. Unless `out` is
/// empty, it also writes their page into that folder. Throws InputError.
void compare_runs(const std::vector<std::filesystem::path>& paths, const std::filesystem::path& out,
                  const ResultWriter& writer);

}  // namespace flowrun
