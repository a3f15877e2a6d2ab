#pragma once

#include <string>
#include <vector>

namespace flowrun {

/// The names of a WebDataset pattern, which has ranges and lists in braces, and "::" between
/// several: "{a,b}-{08..10}.tar::c.tar" gives seven. Throws InputError for more than a million.
std::vector<std::string> expand_braces(const std::string& pattern);

}  // namespace flowrun
