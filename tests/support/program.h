#pragma once

#include <sys/types.h>

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "tests/support/temp_folder.h"

namespace flowrun::test {

/// A child process whose output is kept. It is killed if it outlives this object.
class Program {
 public:
  /// `command[0]` is a path, or a name on the PATH.
  explicit Program(const std::vector<std::string>& command,
                   const std::filesystem::path& working_folder = {});
  Program(const Program&) = delete;
  Program& operator=(const Program&) = delete;
  ~Program();

  void signal(int number) const;
  /// The exit status, or minus the signal that ended it.
  int wait();
  /// Returns false if the program ends first, or the condition has not held after minutes.
  bool wait_until(const std::function<bool()>& condition);

  [[nodiscard]] std::string out() const;
  [[nodiscard]] std::string err() const;

 private:
  bool reap(int options);

  TempFolder output_;
  pid_t id_ = 0;
  std::optional<int> status_;
};

/// The built flowrun program with these arguments.
std::vector<std::string> flowrun_command(std::vector<std::string> arguments);

}  // namespace flowrun::test
