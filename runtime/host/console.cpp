#include "runtime/host/console.h"

#include <unistd.h>

#include <iostream>
#include <utility>

#include "core/environment.h"
#include "core/terminal.h"
#include "core/text.h"

namespace flowrun {
namespace {

bool stdout_can_redraw() {
  return ::isatty(STDOUT_FILENO) != 0 && environment_variable("TERM") != "dumb";
}

}  // namespace

Console::Console(bool muted) : muted_(muted), interactive_(!muted && stdout_can_redraw()) {}

void Console::say(std::string_view line) {
  if (muted_) return;
  if (held_) {
    held_->emplace_back(line);
    return;
  }
  clear_status();
  std::cout << fitted(printable_lines(filter_(line))) << '\n' << std::flush;
}

std::vector<std::string> Console::take_held() {
  return std::exchange(held_, std::nullopt).value_or(std::vector<std::string>());
}

void Console::warn(std::string_view message) {
  if (muted_) return;
  clear_status();
  std::cerr << fitted("warning: " + printable_lines(filter_(message)), Channel::errors) + '\n';
}

void Console::status(std::string_view line) {
  if (!interactive_) return;
  const std::size_t room = terminal_width().value_or(1) - 1;
  const std::string parts = wrapped(line, room, 0);
  std::cout << '\r' << cut_to_width(std::string_view(parts).substr(0, parts.find('\n')), room)
            << "\x1b[K" << std::flush;
  status_shown_ = true;
}

void Console::clear_status() {
  if (status_shown_) std::cout << "\r\x1b[K" << std::flush;
  status_shown_ = false;
}

}  // namespace flowrun
