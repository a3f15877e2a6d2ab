#pragma once

#include <string>
#include <vector>

namespace flowrun {

/// For sorted paths: whether each is the first of its equals.
inline std::vector<bool> first_of_each_path(const std::vector<std::string>& paths) {
  std::vector<bool> is_first(paths.size());
  for (std::size_t i = 0; i < paths.size(); ++i) is_first[i] = i == 0 || paths[i] != paths[i - 1];
  return is_first;
}

}  // namespace flowrun
