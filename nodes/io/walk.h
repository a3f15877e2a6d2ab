#pragma once

#include <sys/stat.h>

#include <functional>
#include <string>
#include <vector>

namespace flowrun {

/// Gets a name relative to the root, and what it leads to: null for a broken link.
using VisitFile = std::function<void(const std::string& name, const struct stat* status)>;

/// Visits, in no fixed order, all but the folders below `root` that match a pattern. The pattern
/// has one shell wildcard for each level, and "**" for any number of levels. Hidden names do not
/// match wildcards, nor run folders "**". Links are followed, but no folder is entered twice.
/// Throws InputError for a folder that cannot be read.
void walk_files(const std::string& root, const std::vector<std::string>& pattern,
                const VisitFile& visit);

}  // namespace flowrun
