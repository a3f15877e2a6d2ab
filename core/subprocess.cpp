#include "core/subprocess.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <gio/gio.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <future>
#include <system_error>

namespace flowrun {
namespace {

int checked_descriptor(int descriptor) {
  if (descriptor >= 0) return descriptor;
  throw std::system_error(errno, std::generic_category(), "cannot talk to another program");
}

int duplicate(int descriptor) {
  return checked_descriptor(::fcntl(descriptor, F_DUPFD_CLOEXEC, 3));
}

/// Unlike a pipe, it raises no SIGPIPE and needs no reader while the program runs. GLib's own way
/// to read pipes, `g_subprocess_communicate`, can deadlock when it may be cancelled.
class MemoryFile {
 public:
  MemoryFile() : descriptor_(checked_descriptor(::memfd_create("flowrun", MFD_CLOEXEC))) {}
  MemoryFile(const MemoryFile&) = delete;
  MemoryFile& operator=(const MemoryFile&) = delete;
  ~MemoryFile() { ::close(descriptor_); }

  [[nodiscard]] int descriptor() const { return descriptor_; }

  [[nodiscard]] std::string contents() const {
    g_autoptr(GMappedFile) mapped = g_mapped_file_new_from_fd(descriptor_, 0, nullptr);
    if (mapped == nullptr) throw std::bad_alloc();
    const std::size_t size = g_mapped_file_get_length(mapped);
    return size == 0 ? "" : std::string(g_mapped_file_get_contents(mapped), size);
  }

 private:
  int descriptor_;
};

void check_is_installed(const std::string& program) {
  g_autofree const char* found = g_find_program_in_path(program.c_str());
  if (found == nullptr) throw NotInstalled();
}

ProgramResult run_with_files(const std::vector<std::string>& words, int input, int output,
                             std::optional<std::chrono::seconds> timeout) {
  // To close other descriptors GLib would fork, which is slow in a process that holds models.
  g_autoptr(GSubprocessLauncher) launcher =
      g_subprocess_launcher_new(G_SUBPROCESS_FLAGS_INHERIT_FDS);
  const MemoryFile errors;
  g_subprocess_launcher_take_stdin_fd(launcher, duplicate(input));
  g_subprocess_launcher_take_stdout_fd(launcher, duplicate(output));
  g_subprocess_launcher_take_stderr_fd(launcher, duplicate(errors.descriptor()));
  std::vector<const char*> arguments;
  for (const std::string& word : words) arguments.push_back(word.c_str());
  arguments.push_back(nullptr);

  g_autoptr(GError) error = nullptr;
  g_autoptr(GSubprocess) child = g_subprocess_launcher_spawnv(launcher, arguments.data(), &error);
  if (child == nullptr) throw CannotStart(error->message);
  auto ended = std::async(timeout ? std::launch::async : std::launch::deferred,
                          [&] { g_subprocess_wait(child, nullptr, nullptr); });
  if (timeout && ended.wait_for(*timeout) == std::future_status::timeout) {
    g_subprocess_force_exit(child);
    ended.wait();
    throw TimedOut(fmt::format("{} took more than {} s", words[0], timeout->count()));
  }
  ended.get();
  const bool exited = g_subprocess_get_if_exited(child) != 0;
  return {g_subprocess_get_successful(child) != 0, "", errors.contents(),
          exited ? g_subprocess_get_exit_status(child) : -1,
          exited ? 0 : g_subprocess_get_term_sig(child)};
}

}  // namespace

ProgramResult run_program(const std::vector<std::string>& words, std::string_view input,
                          std::optional<std::chrono::seconds> timeout) {
  check_is_installed(words.at(0));
  const MemoryFile given;
  const MemoryFile output;
  if (::pwrite(given.descriptor(), input.data(), input.size(), 0) != std::ssize(input))
    throw std::bad_alloc();
  ProgramResult result = run_with_files(words, given.descriptor(), output.descriptor(), timeout);
  result.output = output.contents();
  return result;
}

ProgramResult run_filter(std::vector<std::string> words, int input, int output) {
  check_is_installed(words.at(0));
  words.insert(words.begin(), "setsid");
  return run_with_files(words, input, output, {});
}

}  // namespace flowrun
