#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <string_view>
#include <system_error>
#include <vector>

namespace flowrun {

struct ProgramResult {
  bool succeeded = false;
  std::string output;
  std::string errors;
};

/// The program is not installed, or does not start.
class CannotStart : public std::system_error {
 public:
  using std::system_error::system_error;
};

/// The program was killed, since it had not ended in time.
class TimedOut : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Runs a program of the PATH to its end, without a shell. Any thread may call it.
ProgramResult run_program(std::vector<std::string> words, std::string_view input,
                          std::optional<std::chrono::seconds> timeout = {});

}  // namespace flowrun
