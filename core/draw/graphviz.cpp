#include "core/draw/graphviz.h"

#include <fmt/format.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <stdexcept>
#include <string_view>
#include <system_error>

namespace flowrun {
namespace {

[[noreturn]] void fail_to_reach_dot() {
  throw std::system_error(errno, std::generic_category(), "cannot talk to Graphviz's dot");
}

/// Unlike a pipe, it never fills up, and raises no SIGPIPE when `dot` exits early.
class MemoryFile {
 public:
  MemoryFile() : descriptor_(::memfd_create("graphviz", MFD_CLOEXEC)) {
    if (descriptor_ < 0) fail_to_reach_dot();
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
      if (count < 0) fail_to_reach_dot();
      done += static_cast<std::size_t>(count);
    }
  }

  [[nodiscard]] std::string contents() const {
    std::string bytes;
    std::array<char, 16384> block{};
    while (true) {
      const ssize_t count =
          ::pread(descriptor_, block.data(), block.size(), static_cast<off_t>(bytes.size()));
      if (count < 0) fail_to_reach_dot();
      if (count == 0) return bytes;
      bytes.append(block.data(), static_cast<std::size_t>(count));
    }
  }

 private:
  int descriptor_;
};

pid_t start_dot(const std::string& format, const MemoryFile& in, const MemoryFile& out,
                const MemoryFile& errors) {
  std::array<std::string, 2> words = {"dot", "-T" + format};
  const std::array<char*, 3> argv = {words[0].data(), words[1].data(), nullptr};
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, in.descriptor(), STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&actions, out.descriptor(), STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, errors.descriptor(), STDERR_FILENO);
  pid_t child = 0;
  const int error = posix_spawnp(&child, argv[0], &actions, nullptr, argv.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error == 0) return child;
  throw std::runtime_error(
      fmt::format("cannot run Graphviz's dot ({}); install it with 'sudo apt install graphviz'. "
                  "DOT and Mermaid drawings do not need it",
                  std::generic_category().message(error)));
}

}  // namespace

std::string render_with_graphviz(const std::string& dot, const std::string& format) {
  const MemoryFile in;
  const MemoryFile out;
  const MemoryFile errors;
  in.fill(dot);
  const pid_t child = start_dot(format, in, out, errors);
  int status = 0;
  while (::waitpid(child, &status, 0) < 0) {
    if (errno != EINTR) fail_to_reach_dot();
  }
  if (status == 0) return out.contents();
  const std::string said = errors.contents();
  throw std::runtime_error(fmt::format("Graphviz's dot could not make the {} picture{}{}", format,
                                       said.empty() ? "" : ": ", said.substr(0, said.find('\n'))));
}

}  // namespace flowrun
