#include "nodes/data/output_folder.h"

#include <fmt/format.h>

#include <set>

#include "core/text.h"
#include "nodes/data/files.h"
#include "nodes/data/names.h"
#include "nodes/data/walk.h"
#include "runtime/files.h"
#include "runtime/node.h"

namespace flowrun {

OutputFolder::OutputFolder(std::filesystem::path folder, std::string extension,
                           const GraphFlow& flow)
    : folder_(std::move(folder)), extension_(std::move(extension)) {
  // Through a folder that is yet to be made, ".." can lead to one that exists.
  folder_ = weakly_canonical(folder_);
  if (!exists(folder_)) return;
  if (!is_directory(folder_)) {
    throw InputError(
        fmt::format("the output '{}' is a file; name a folder", printable(folder_.string())));
  }
  if (flow.batch > 0 && lists_files(flow.nodes[0])) refuse_inputs(flow.nodes[0]);
}

void OutputFolder::refuse_inputs(const GraphNode& source) const {
  // Comparing inodes sees through links on either side.
  std::set<std::pair<dev_t, ino_t>> at_risk;
  walk_files(folder_, {"**"}, [&](const std::string& name, const struct stat* status) {
    if (status != nullptr && has_extension(name, {extension_})) {
      at_risk.emplace(status->st_dev, status->st_ino);
    }
  });
  if (at_risk.empty()) return;

  const CollectionRequest request = files_request(source);
  for (const CollectionRequest::Part& part : request.parts) {
    const auto listing = list_files({part.path, request.extensions, request.fields});
    for (std::int64_t row = 0; row < listing->files.size(); ++row) {
      const std::string input = listing->root + std::string(listing->files.name(row));
      struct stat status = {};
      if (::stat(input.c_str(), &status) == 0 && at_risk.contains({status.st_dev, status.st_ino})) {
        throw InputError(fmt::format(
            "writing to '{}' could overwrite the input '{}'; choose an output folder that is apart "
            "from the input",
            printable(folder_.string()), printable(input)));
      }
    }
  }
}

std::filesystem::path OutputFolder::file_for(const std::string& name, std::string_view suffix) {
  const std::filesystem::path relative =
      std::filesystem::path(fmt::format("{}{}.{}", without_extension(name), suffix, extension_))
          .lexically_normal();
  if (relative.is_absolute() || *relative.begin() == "..") {
    throw InputError(
        fmt::format("the name {} leads out of the output folder; wire a relative name, such as "
                    "files.unique_name",
                    in_quotes(name)));
  }
  std::filesystem::path file = folder_ / relative;
  {
    const std::scoped_lock lock(mutex_);
    const std::size_t owner = std::hash<std::string>()(name);
    if (owners_.emplace(hash_value(relative), owner).first->second != owner) {
      throw InputError(
          fmt::format("{} and another item would both be written to '{}'; wire files.unique_name",
                      in_quotes(name), printable(file.string())));
    }
  }
  return file;
}

void OutputFolder::write(const std::string& name, std::string_view suffix, std::string_view bytes) {
  const std::filesystem::path file = file_for(name, suffix);
  try {
    create_directories(file.parent_path());
    replace_file(file, bytes);
  } catch (const std::system_error& error) {
    if (error.code() != std::errc::filename_too_long) throw;
    throw BadItem("its name is too long for the output folder");
  }
}

}  // namespace flowrun
