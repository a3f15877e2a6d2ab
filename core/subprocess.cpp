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

std::string string_of(GBytes* bytes) {
  std::size_t size = 0;
  const void* data = bytes != nullptr ? g_bytes_get_data(bytes, &size) : nullptr;
  return size == 0 ? "" : std::string(static_cast<const char*>(data), size);
}

void check_is_installed(const std::string& program) {
  g_autofree const char* found = g_find_program_in_path(program.c_str());
  if (found == nullptr) throw NotInstalled();
}

/// Takes over the descriptors. Without an `output`, that comes back in the result.
ProgramResult run_with_files(const std::vector<std::string>& words, int input, int output,
                             std::optional<std::chrono::seconds> timeout) {
  // To close other descriptors GLib would fork, which is slow in a process that holds models.
  const unsigned flags = G_SUBPROCESS_FLAGS_INHERIT_FDS | G_SUBPROCESS_FLAGS_STDERR_PIPE |
                         (output < 0 ? G_SUBPROCESS_FLAGS_STDOUT_PIPE : G_SUBPROCESS_FLAGS_NONE);
  // NOLINTNEXTLINE(*EnumCastOutOfRange): these are flags.
  g_autoptr(GSubprocessLauncher) launcher = g_subprocess_launcher_new(GSubprocessFlags(flags));
  g_subprocess_launcher_take_stdin_fd(launcher, input);
  if (output >= 0) g_subprocess_launcher_take_stdout_fd(launcher, output);
  std::vector<const char*> arguments;
  for (const std::string& word : words) arguments.push_back(word.c_str());
  arguments.push_back(nullptr);

  g_autoptr(GError) error = nullptr;
  g_autoptr(GSubprocess) child = g_subprocess_launcher_spawnv(launcher, arguments.data(), &error);
  if (child == nullptr) throw CannotStart(error->message);
  g_autoptr(GBytes) out = nullptr;
  g_autoptr(GBytes) errors = nullptr;
  g_autoptr(GCancellable) cancel = g_cancellable_new();
  auto ended = std::async(timeout ? std::launch::async : std::launch::deferred, [&] {
    return g_subprocess_communicate(child, nullptr, cancel, &out, &errors, &error) != 0;
  });
  if (timeout && ended.wait_for(*timeout) == std::future_status::timeout) {
    g_subprocess_force_exit(child);
    g_cancellable_cancel(cancel);
    ended.wait();
    g_subprocess_wait(child, nullptr, nullptr);
    throw TimedOut(fmt::format("{} took more than {} s", words[0], timeout->count()));
  }
  if (!ended.get()) throw std::runtime_error(error->message);
  const bool exited = g_subprocess_get_if_exited(child) != 0;
  return {g_subprocess_get_successful(child) != 0, string_of(out), string_of(errors),
          exited ? g_subprocess_get_exit_status(child) : -1,
          exited ? 0 : g_subprocess_get_term_sig(child)};
}

}  // namespace

ProgramResult run_program(const std::vector<std::string>& words, std::string_view input,
                          std::optional<std::chrono::seconds> timeout) {
  check_is_installed(words.at(0));
  // Unlike a pipe, a file raises no SIGPIPE when the program exits early.
  const int file = checked_descriptor(::memfd_create("flowrun", MFD_CLOEXEC));
  if (::pwrite(file, input.data(), input.size(), 0) != std::ssize(input)) {
    ::close(file);
    throw std::bad_alloc();
  }
  return run_with_files(words, file, -1, timeout);
}

ProgramResult run_filter(std::vector<std::string> words, int input, int output) {
  check_is_installed(words.at(0));
  words.insert(words.begin(), "setsid");
  return run_with_files(words, checked_descriptor(::fcntl(input, F_DUPFD_CLOEXEC, 3)),
                        checked_descriptor(::fcntl(output, F_DUPFD_CLOEXEC, 3)), {});
}

}  // namespace flowrun
