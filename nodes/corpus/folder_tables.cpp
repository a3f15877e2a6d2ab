#include "nodes/corpus/folder_tables.h"

#include <algorithm>
#include <filesystem>

#include "nodes/corpus/manifest/manifest.h"

namespace flowrun {

std::shared_ptr<const Listing> FolderTables::table_in(const std::string& folder,
                                                      ListingRequest request) {
  const std::scoped_lock lock(mutex_);
  if (const auto known = by_folder_.find(folder); known != by_folder_.end()) return known->second;
  for (const char* name : {"metadata.csv", "metadata.jsonl"}) {
    request.path = folder + name;
    request.root = folder.empty() ? "." : folder;
    if (std::error_code error; !std::filesystem::is_regular_file(request.path, error)) continue;
    try {
      return by_folder_[folder] = list_files(request);
    } catch (const NoFileColumn&) {
      continue;  // It is about something else.
    }
  }
  return by_folder_[folder];
}

std::vector<Literal> FolderTables::fields_of(const Listing& listing, std::int64_t row,
                                             const ListingRequest& request) {
  const std::string_view name = listing.files.name(row);
  for (std::size_t end = name.size(); end > 0;) {
    end = end < 2 ? 0 : name.rfind('/', end - 2) + 1;
    const std::string folder = listing.root + std::string(name.substr(0, end));
    const auto table = table_in(folder, request);
    if (!table) continue;
    const std::string path = std::filesystem::canonical(folder + ".") / name.substr(end);
    if (!path.starts_with(table->root)) continue;
    if (const auto found = table->files.find(std::string_view(path).substr(table->root.size())))
      return table->files.fields(*found);
  }
  return {};
}

}  // namespace flowrun
