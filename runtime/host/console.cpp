#include "runtime/host/console.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <iostream>

#include "core/environment.h"
#include "core/text.h"

namespace flowrun {
namespace {

bool stdout_can_redraw() {
  return ::isatty(STDOUT_FILENO) != 0 && environment_variable("TERM") != "dumb";
}

std::size_t terminal_columns() {
  winsize size{};
  return ::ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 100;
}

}  // namespace

Console::Console(bool muted) : muted_(muted), interactive_(!muted && stdout_can_redraw()) {}

void Console::say(std::string_view line) {
  if (muted_) return;
  clear_status();
  std::cout << printable_lines(filter_(line)) << '\n' << std::flush;
}

void Console::warn(std::string_view message) {
  if (muted_) return;
  clear_status();
  std::cerr << "warning: " + printable_lines(filter_(message)) + '\n';
}

void Console::status(std::string_view line) {
  if (!interactive_) return;
  std::cout << '\r' << cut_to_width(line, terminal_columns() - 1) << "\x1b[K" << std::flush;
  status_shown_ = true;
}

void Console::clear_status() {
  if (status_shown_) std::cout << "\r\x1b[K" << std::flush;
  status_shown_ = false;
}

}  // namespace flowrun
