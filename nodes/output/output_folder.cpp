#include "nodes/output/output_folder.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <unordered_set>

#include "core/text.h"
#include "nodes/io/names.h"
#include "nodes/io/recording.h"
#include "nodes/io/walk.h"
#include "nodes/sources/files.h"
#include "runtime/files.h"
#include "runtime/node.h"

namespace flowrun {

OutputFolder::OutputFolder(std::filesystem::path folder, std::string extension,
                           const NodeSetup& setup)
    : results_(&setup.files.results()),
      folder_(std::move(folder)),
      extension_(std::move(extension)) {
  // Through a folder that is yet to be made, ".." can lead to one that exists.
  folder_ = weakly_canonical(folder_);
  if (!exists(folder_)) return;
  if (!is_directory(folder_)) {
    throw InputError(
        fmt::format("the output '{}' is a file; name a folder", printable(folder_.string())));
  }

  std::vector<std::string> existing;
  std::set<std::pair<dev_t, ino_t>> inodes;
  walk_files(folder_, {"**"}, [&](const std::string& name, const struct stat* status) {
    if (status == nullptr || !has_extension(name, {extension_})) return;
    existing.push_back(name);
    inodes.emplace(status->st_dev, status->st_ino);
  });
  if (existing.empty()) return;
  std::ranges::sort(existing);
  const GraphFlow& flow = setup.flow;
  if (flow.batch > 0 && lists_files(flow.nodes[0])) refuse_inputs(flow.nodes[0], inodes);
  if (setup.files.is_root()) refuse_foreign(setup, existing);
}

void OutputFolder::refuse_foreign(const NodeSetup& setup,
                                  const std::vector<std::string>& existing) const {
  // Items have their files' names or else numbers. Any other name is checked as it is written.
  const bool is_named = std::ranges::count(setup.node.wires, "name", &Wire::port) > 0;
  std::unordered_set<std::string> stems;
  if (const GraphFlow& flow = setup.flow;
      is_named && flow.batch > 0 && lists_files(flow.nodes[0])) {
    CollectionRequest request = files_request(flow.nodes[0]);
    request.unique_names = true;
    const Collection inputs(request);
    for (std::int64_t file = 0; file < inputs.size(); ++file)
      stems.emplace(without_extension(inputs.unique_name(file)));
  }
  for (const std::string& name : existing) {
    std::string stem(without_extension(name));
    for (const Wire& wire : setup.node.wires) {
      if (!stems.contains(stem) && stem.ends_with("-" + wire.port))
        stem.resize(stem.size() - wire.port.size() - 1);
    }
    const bool is_numbered =
        stem.starts_with("000") && stem.find_first_not_of("0123456789") == std::string::npos;
    if (is_named ? stems.contains(stem) || stems.contains(std::string(recording_of(name)))
                 : is_numbered)
      results_->check(folder_ / name);
  }
}

void OutputFolder::refuse_inputs(const GraphNode& source,
                                 const std::set<std::pair<dev_t, ino_t>>& at_risk) const {
  // Comparing inodes sees through links on either side.
  const CollectionRequest request = files_request(source);
  for (const CollectionRequest::Part& part : request.parts) {
    const auto listing = list_files(request.listing(part, request.fields));
    for (std::int64_t row = 0; row < listing->files.size(); ++row) {
      const std::string input = listing->file(row);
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
    results_->write(file, bytes);
  } catch (const std::system_error& error) {
    if (error.code() != std::errc::filename_too_long) throw;
    throw BadItem("its name is too long for the output folder");
  }
}

}  // namespace flowrun
