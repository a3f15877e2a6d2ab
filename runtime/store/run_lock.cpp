#include "runtime/store/run_lock.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "core/diagnostic.h"
#include "core/text.h"
#include "runtime/files.h"
#include "runtime/store/checkpoint_folder.h"

namespace flowrun {
namespace {

// Marks a folder as a run, and carries the lock.
constexpr std::string_view run_marker = ".flowrun";

}  // namespace

bool is_run_folder(const std::filesystem::path& folder) {
  std::error_code unreadable;
  if (std::filesystem::is_regular_file(folder / run_marker, unreadable)) return true;
  // A run that was copied without its hidden files.
  return std::filesystem::exists(folder / "graph.toml", unreadable) &&
         !CheckpointFolder(folder).steps().empty();
}

std::filesystem::path run_around(const std::filesystem::path& path) {
  std::error_code error;
  std::filesystem::path place = canonical(path, error);
  if (is_regular_file(place, error)) place = place.parent_path();
  if (place.filename() != "checkpoints" && has_checkpoint_manifest(place))
    place = place.parent_path();
  if (place.filename() == "checkpoints" && !is_run_folder(place)) place = place.parent_path();
  return !place.empty() && is_run_folder(place) ? place : "";
}

void note_first_save(const std::filesystem::path& run) {
  if (is_empty(run / run_marker)) append_file(run / run_marker, "saved\n");
}

bool has_saved_before(const std::filesystem::path& run) {
  // A run writes its timings after its last checkpoint.
  return !is_empty(run / run_marker) || exists(run / "timings.json");
}

RunLock::RunLock(const std::filesystem::path& folder) : name_(folder) {
  const std::string name = printable(folder.string());
  std::error_code error;
  const bool occupied =
      std::filesystem::exists(folder, error) &&
      !(std::filesystem::is_directory(folder) && std::filesystem::is_empty(folder));
  if (occupied && !is_run_folder(folder)) {
    throw InputError(fmt::format(
        "{} exists and is not a run folder, so nothing was written to it; choose a new or empty "
        "folder with --out",
        name));
  }
  std::filesystem::create_directories(folder, error);
  if (!error) {
    folder_descriptor_ = ::open(folder.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC);
    descriptor_ = ::open((path() / run_marker).c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    if (descriptor_ < 0) error.assign(errno, std::generic_category());
  }
  if (error) {
    ::close(folder_descriptor_);
    const std::string message =
        fmt::format("cannot write to the run folder {}: {}", name, error.message());
    if (error == std::errc::no_space_on_device) throw std::runtime_error(message);
    throw InputError(message);
  }

  held_ = ::flock(descriptor_, LOCK_EX | LOCK_NB) == 0;
  if (!held_ && errno == EWOULDBLOCK) {
    ::close(descriptor_);
    ::close(folder_descriptor_);
    throw InputError(fmt::format(
        "{} is locked: another flowrun process is running in it. Stop that one, or choose another "
        "folder with --out",
        name));
  }
}

RunLock::~RunLock() {
  ::close(descriptor_);
  ::close(folder_descriptor_);
}

std::filesystem::path RunLock::path() const {
  return fmt::format("/proc/self/fd/{}", folder_descriptor_);
}

std::string RunLock::shown(std::string_view text) const {
  const std::string own = path();
  std::string result(text);
  for (std::size_t at = 0; (at = result.find(own, at)) != std::string::npos;) {
    std::error_code gone;
    std::string name = equivalent(name_, own, gone) ? name_ : read_symlink(path(), gone);
    if (name.size() > 1 && name.ends_with('/')) name.pop_back();
    name = printable(name);
    result.replace(at, own.size(), name);
    at += name.size();
  }
  return result;
}

}  // namespace flowrun
