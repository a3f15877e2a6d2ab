#include "runtime/store/run_lock.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "core/diagnostic.h"
#include "core/text.h"
#include "runtime/store/checkpoint_folder.h"

namespace flowrun {
namespace {

// Marks a folder as a run, and carries the lock.
constexpr std::string_view run_marker = ".flowrun";

}  // namespace

bool is_run_folder(const std::filesystem::path& folder) {
  if (std::filesystem::is_regular_file(folder / run_marker)) return true;
  // A run that was copied without its hidden files.
  return std::filesystem::exists(folder / "graph.toml") &&
         !CheckpointFolder(folder).steps().empty();
}

RunLock::RunLock(const std::filesystem::path& folder) {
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
    descriptor_ = ::open((folder / run_marker).c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    if (descriptor_ < 0) error.assign(errno, std::generic_category());
  }
  if (error) {
    const std::string message =
        fmt::format("cannot write to the run folder {}: {}", name, error.message());
    if (error == std::errc::no_space_on_device) throw std::runtime_error(message);
    throw InputError(message);
  }

  held_ = ::flock(descriptor_, LOCK_EX | LOCK_NB) == 0;
  if (!held_ && errno == EWOULDBLOCK) {
    ::close(descriptor_);
    throw InputError(fmt::format(
        "{} is locked: another flowrun process is running in it. Stop that one, or choose another "
        "folder with --out",
        name));
  }
}

RunLock::~RunLock() { ::close(descriptor_); }

}  // namespace flowrun
