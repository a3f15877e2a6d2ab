#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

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
  /// From now on `say` keeps its lines, until `take_held` hands them over.
  void hold() { held_.emplace(); }
  std::vector<std::string> take_held();

  /// Replaces the status line, and leaves out its last parts if they do not fit. Two spaces stand
  /// between parts. Does nothing unless interactive.
  void status(std::string_view line);
  void clear_status();

 private:
  std::function<std::string(std::string_view)> filter_ = [](std::string_view text) {
    return std::string(text);
  };
  std::optional<std::vector<std::string>> held_;
  bool muted_;
  bool interactive_;
  bool status_shown_ = false;
};

}  // namespace flowrun
