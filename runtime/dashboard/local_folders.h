#pragma once

#include <functional>
#include <set>
#include <string>
#include <string_view>

namespace flowrun {

/// The folders above the paths that a graph names. They tell of users and clients, and mean nothing
/// to whoever is sent a report.
class LocalFolders {
 public:
  explicit LocalFolders(std::string_view resolved_toml);

  /// The text with "..." for those folders, wherever a path starts with one.
  [[nodiscard]] std::string removed_from(std::string_view text) const;
  /// The same for one path. An absolute one that lies elsewhere keeps only its name.
  [[nodiscard]] std::string removed_from_path(std::string_view path) const;

 private:
  std::set<std::string, std::greater<>> folders_;  ///< Each before those that it lies in.
};

}  // namespace flowrun
