#include "runtime/pipes.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <system_error>

#include "core/diagnostic.h"

namespace flowrun {
namespace {

int reserved_output() {
  static const int descriptor = [] {
    if (::isatty(STDOUT_FILENO) != 0)
      throw InputError("the output - is this terminal; pipe it into a program, or name a file");
    static_cast<void>(std::fflush(stdout));
    const int own = ::fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0);
    ::dup2(STDERR_FILENO, STDOUT_FILENO);
    return own;
  }();
  return descriptor;
}

}  // namespace

void reserve_standard_output() { reserved_output(); }

void write_to_pipe(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = ::write(reserved_output(), bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR)
      throw std::system_error(errno, std::generic_category(),
                              "cannot write to the standard output");
    if (written > 0) bytes.remove_prefix(written);
  }
}

}  // namespace flowrun
