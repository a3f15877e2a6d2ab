#include "runtime/result_writer.h"

#include <fmt/format.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#include <algorithm>
#include <fstream>

#include "core/diagnostic.h"
#include "core/text.h"
#include "runtime/digest.h"
#include "runtime/store/checkpoint.h"

namespace flowrun {
namespace {

// A file's mark is an extended attribute, which adds nothing to the user's folder. Network file
// systems often have none, and there the marks are lines of a hidden file.
constexpr const char* mark_attribute = "user.flowrun.command";

std::filesystem::path mark_list_of(const std::filesystem::path& file) {
  return file.parent_path() / ".flowrun-results";
}

bool lies_in_checkpoint(const std::filesystem::path& file) {
  const std::filesystem::path folder = canonical(file).parent_path();
  return has_checkpoint_manifest(folder) && try_read_manifest(folder).has_value();
}

}  // namespace

ResultWriter::ResultWriter(std::string_view command, bool overwrite)
    : command_(command), overwrite_(overwrite) {}

void ResultWriter::protect(const std::filesystem::path& input) {
  if (struct stat status = {}; ::stat(input.c_str(), &status) == 0)
    inputs_.emplace(status.st_dev, status.st_ino);
}

void ResultWriter::protect(const std::filesystem::path& folder,
                           const std::vector<std::string>& extensions) {
  const std::scoped_lock lock(mutex_);
  for (const std::string& extension : extensions)
    input_folders_.emplace("." + extension, canonical(folder));
}

bool ResultWriter::lies_among_inputs(const std::filesystem::path& file) const {
  const std::scoped_lock lock(mutex_);
  const auto [first, last] = input_folders_.equal_range(file.extension().string());
  return std::any_of(first, last, [&](const auto& entry) {
    return *canonical(absolute(file).parent_path()).lexically_relative(entry.second).begin() !=
           "..";
  });
}

void ResultWriter::check(const std::filesystem::path& file) const {
  struct stat status = {};
  if (::stat(file.c_str(), &status) != 0) return;
  const auto refuse = [&](std::string_view why) {
    throw InputError(fmt::format("'{}' exists and {}", printable(file.string()), why));
  };
  if (!S_ISREG(status.st_mode)) refuse("is a folder or a device; choose another name");
  if (inputs_.contains({status.st_dev, status.st_ino}) || lies_among_inputs(file) ||
      file.extension() == ".toml")
    refuse("is an input, a graph or weights, which flowrun never overwrites; choose another name");
  if (lies_in_checkpoint(file))
    refuse("is part of a checkpoint, which flowrun never overwrites; choose another name");
  if (!overwrite_ && !is_own(file))
    refuse(
        "is not what this command wrote; choose another output, or add --overwrite to replace it");
}

void ResultWriter::write(const std::filesystem::path& file, std::string_view bytes) const {
  PartialFile partial(file);
  partial.write_at(0, bytes);
  commit(partial);
}

void ResultWriter::commit(PartialFile& file) const {
  file.commit([this](const auto& finished, const auto& target) { place(finished, target); });
}

void ResultWriter::place(const std::filesystem::path& finished,
                         const std::filesystem::path& file) const {
  check(file);
  // Marked first, so that no kill leaves a result that its own command refuses to replace.
  const std::string mark = mark_for(finished);
  if (::setxattr(finished.c_str(), mark_attribute, mark.data(), mark.size(), 0) != 0) {
    const std::string line = digest_of(mark + file.filename().string());
    const std::scoped_lock lock(mutex_);
    listed_marks(mark_list_of(file)).insert(line);
    append_file(mark_list_of(file), line + "\n");
  }
  rename(finished, file);
}

std::string ResultWriter::mark_for(const std::filesystem::path& file) const {
  return digest_of(fmt::format("{} {} {}", command_, file_size(file),
                               last_write_time(file).time_since_epoch().count()));
}

bool ResultWriter::is_own(const std::filesystem::path& file) const {
  const std::string mark = mark_for(file);
  std::string found(mark.size(), '\0');
  if (::getxattr(file.c_str(), mark_attribute, found.data(), found.size()) > 0)
    return found == mark;
  const std::scoped_lock lock(mutex_);
  return listed_marks(mark_list_of(file)).contains(digest_of(mark + file.filename().string()));
}

std::set<std::string>& ResultWriter::listed_marks(const std::filesystem::path& list) const {
  const auto [marks, is_new] = lists_.try_emplace(list);
  if (!is_new) return marks->second;
  std::ifstream lines(list);
  for (std::string line; std::getline(lines, line);) marks->second.insert(line);
  return marks->second;
}

}  // namespace flowrun
