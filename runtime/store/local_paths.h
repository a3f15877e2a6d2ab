#pragma once

#include <string>
#include <string_view>
#include <vector>

// The absolute paths in a setting's value, which name people and projects and so stay out of
// checkpoints.
namespace flowrun {

/// Each as it is written, with its ":member" if it has one.
std::vector<std::string> paths_in(std::string_view value);

/// With `hidden_path` in place of each. A ":member" stays.
std::string without_paths(std::string_view value);

/// ":Net" for "/a/net.py:Net", and otherwise nothing.
std::string_view member_of(std::string_view path);

}  // namespace flowrun
