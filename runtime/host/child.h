#pragma once

#include <sys/types.h>

#include <filesystem>
#include <map>
#include <string>
#include <vector>

namespace flowrun {

/// Starts this program once more. The child never outlives this thread, and a stop signal waits
/// until the child can catch it. `variables` lie over this process's own. With a `log`, both of its
/// outputs are added to that file. Throws std::system_error.
pid_t start_child(std::vector<std::string> arguments,
                  std::map<std::string, std::string> variables = {},
                  const std::filesystem::path& log = {});

/// "exited with status 1", or "was killed by signal 9 (Killed)", from what `waitpid` gave.
std::string how_it_ended(int wait_status);

}  // namespace flowrun
