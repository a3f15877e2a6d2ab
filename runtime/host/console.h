#pragma once

#include <functional>
#include <string>
#include <string_view>

namespace flowrun {

/// The terminal: lines on stdout, warnings on stderr, and a status line that stays below both.
/// Only the step's thread uses it.
class Console {
 public:
  explicit Console(bool muted = false);
  Console(const Console&) = delete;
  Console& operator=(const Console&) = delete;
  ~Console() { clear_status(); }

  /// Stdout is a terminal that can redraw a line.
  [[nodiscard]] bool interactive() const { return interactive_; }

  /// Every line and warning passes through this first.
  void set_filter(std::function<std::string(std::string_view)> filter) {
    filter_ = std::move(filter);
  }

  void say(std::string_view line);
  void warn(std::string_view message);
  /// Replaces the status line, cut to the terminal's width. Does nothing unless interactive.
  void status(std::string_view line);
  void clear_status();

 private:
  std::function<std::string(std::string_view)> filter_ = [](std::string_view text) {
    return std::string(text);
  };
  bool muted_;
  bool interactive_;
  bool status_shown_ = false;
};

}  // namespace flowrun
