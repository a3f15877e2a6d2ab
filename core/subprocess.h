#pragma once

#include <chrono>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace flowrun {

struct ProgramResult {
  bool succeeded = false;
  std::string output;
  std::string errors;
  int exit_status = -1;  ///< If it ended by itself.
  int signal = 0;        ///< If one ended it.
};

/// The program is not installed, or does not start.
class CannotStart : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

class NotInstalled : public CannotStart {
 public:
  NotInstalled() : CannotStart("it is not installed") {}
};

/// The program was killed, since it had not ended in time.
class TimedOut : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Runs a program of the PATH to its end, without a shell. Any thread may call it.
ProgramResult run_program(const std::vector<std::string>& words, std::string_view input,
                          std::optional<std::chrono::seconds> timeout = {});

/// The same from one open file into another, and out of the reach of Ctrl-C.
ProgramResult run_filter(std::vector<std::string> words, int input, int output);

}  // namespace flowrun
