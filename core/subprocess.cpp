#include "core/subprocess.h"

#include <fmt/format.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <thread>

namespace flowrun {
namespace {

[[noreturn]] void fail_to_reach_program() {
  throw std::system_error(errno, std::generic_category(), "cannot talk to another program");
}

/// Unlike a pipe, it never fills up, and raises no SIGPIPE when the program exits early.
class MemoryFile {
 public:
  MemoryFile() : descriptor_(::memfd_create("flowrun", MFD_CLOEXEC)) {
    if (descriptor_ < 0) fail_to_reach_program();
  }
  MemoryFile(const MemoryFile&) = delete;
  MemoryFile& operator=(const MemoryFile&) = delete;
  ~MemoryFile() { ::close(descriptor_); }

  [[nodiscard]] int descriptor() const { return descriptor_; }

  void fill(std::string_view bytes) const {
    for (std::size_t done = 0; done < bytes.size();) {
      const std::string_view rest = bytes.substr(done);
      const ssize_t count =
          ::pwrite(descriptor_, rest.data(), rest.size(), static_cast<off_t>(done));
      if (count < 0) fail_to_reach_program();
      done += static_cast<std::size_t>(count);
    }
  }

  [[nodiscard]] std::string contents() const {
    std::string bytes;
    std::array<char, 16384> block{};
    while (true) {
      const ssize_t count =
          ::pread(descriptor_, block.data(), block.size(), static_cast<off_t>(bytes.size()));
      if (count < 0) fail_to_reach_program();
      if (count == 0) return bytes;
      bytes.append(block.data(), static_cast<std::size_t>(count));
    }
  }

 private:
  int descriptor_;
};

/// Leaves the child to be waited for, so that its id cannot pass to another process.
bool ends_within(pid_t child, std::chrono::seconds timeout) {
  const auto deadline = std::chrono::steady_clock::now() + timeout;
  while (std::chrono::steady_clock::now() < deadline) {
    siginfo_t ended{};
    if (::waitid(P_PID, child, &ended, WEXITED | WNOHANG | WNOWAIT) < 0) fail_to_reach_program();
    if (ended.si_pid != 0) return true;
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
  return false;
}

}  // namespace

ProgramResult run_program(std::vector<std::string> words, std::string_view input,
                          std::optional<std::chrono::seconds> timeout) {
  const MemoryFile in;
  const MemoryFile out;
  const MemoryFile errors;
  in.fill(input);
  std::vector<char*> argv(words.size() + 1);
  std::ranges::transform(words, argv.begin(), [](std::string& word) { return word.data(); });
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, in.descriptor(), STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&actions, out.descriptor(), STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, errors.descriptor(), STDERR_FILENO);
  pid_t child = 0;
  const int error = posix_spawnp(&child, argv[0], &actions, nullptr, argv.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) throw CannotStart(error, std::generic_category());
  const bool late = timeout && !ends_within(child, *timeout);
  if (late) ::kill(child, SIGKILL);
  int status = 0;
  while (::waitpid(child, &status, 0) < 0) {
    if (errno != EINTR) fail_to_reach_program();
  }
  if (late) throw TimedOut(fmt::format("{} took more than {} s", words[0], timeout->count()));
  return {status == 0, out.contents(), errors.contents()};
}

}  // namespace flowrun
