#include "runtime/dashboard/local_folders.h"

#include <algorithm>
#include <filesystem>

namespace flowrun {

LocalFolders::LocalFolders(std::string_view resolved_toml) {
  for (std::string_view rest = resolved_toml; rest.find("\"/") != std::string_view::npos;) {
    rest.remove_prefix(rest.find("\"/") + 1);
    std::string_view path = rest.substr(0, rest.find_first_of("\"*?\n"));
    if (path.ends_with('/')) path.remove_suffix(1);
    const std::string_view folder = path.substr(0, path.rfind('/') + 1);
    if (folder.size() > 1) folders_.emplace(folder);
  }
}

std::string LocalFolders::removed_from(std::string_view text) const {
  const auto starts_text = [&](const std::string& folder) { return text.starts_with(folder); };
  std::string result;
  while (!text.empty()) {
    const bool at_word =
        result.empty() || std::string_view("\"' ").find(result.back()) != std::string_view::npos;
    const auto folder = at_word ? std::ranges::find_if(folders_, starts_text) : folders_.end();
    result += folder == folders_.end() ? text.substr(0, 1) : ".../";
    text.remove_prefix(folder == folders_.end() ? 1 : folder->size());
  }
  return result;
}

std::string LocalFolders::removed_from_path(std::string_view path) const {
  const std::filesystem::path rest = removed_from(path);
  return rest.is_absolute() ? "..." / rest.filename() : rest;
}

}  // namespace flowrun
