#include "core/read/lookup.h"

#include <algorithm>

namespace flowrun {
namespace {

namespace fs = std::filesystem;

bool names_a_file(const fs::path& path) {
  std::error_code error;
  return fs::exists(path, error) && !fs::is_directory(path, error);
}

std::vector<fs::path> recipe_folders(const fs::path& recipes) {
  if (recipes.empty()) return {};
  return {recipes, recipes / "examples"};
}

}  // namespace

fs::path find_graph(const fs::path& name, const fs::path& folder, const fs::path& recipes) {
  fs::path plain = folder / name;
  if (names_a_file(plain) || name.has_extension() || !name.has_filename()) return plain;
  const std::string file = name.string() + ".toml";
  if (names_a_file(folder / file)) return folder / file;
  for (const fs::path& shipped : recipe_folders(recipes)) {
    if (names_a_file(shipped / file)) return shipped / file;
  }
  return plain;
}

fs::path find_include(const fs::path& name, const fs::path& folder, const fs::path& recipes) {
  const bool shipped =
      !recipes.empty() && !names_a_file(folder / name) && names_a_file(recipes / name);
  return (shipped ? recipes : folder) / name;
}

std::vector<std::string> recipe_names(const fs::path& recipes) {
  std::vector<std::string> names;
  for (const fs::path& folder : recipe_folders(recipes)) {
    const auto listed = std::ssize(names);
    std::error_code error;
    for (fs::directory_iterator it(folder, error), end; !error && it != end; it.increment(error)) {
      if (it->path().extension() == ".toml") names.push_back(it->path().stem());
    }
    std::sort(names.begin() + listed, names.end());
  }
  return names;
}

fs::path folder_of_graph(const fs::path& file) {
  std::error_code error;
  return (fs::is_symlink(file, error) ? fs::canonical(file, error) : file).parent_path();
}

std::string find_named_file(const Literal& name) {
  const auto& text = name.as<std::string>();
  std::vector<fs::path> folders;
  if (name.where.source && names_a_file(name.where.source->name))
    folders.push_back(folder_of_graph(name.where.source->name));
  folders.emplace_back();
  for (const std::size_t end : {text.size(), std::min(text.rfind(':'), text.size())}) {
    for (const fs::path& folder : folders) {
      const fs::path file = folder / text.substr(0, end);
      if (!names_a_file(file)) continue;
      const fs::path parent = fs::canonical(fs::absolute(file).parent_path());
      return (parent / file.filename()).string() + text.substr(end);
    }
  }
  return text;
}

}  // namespace flowrun
