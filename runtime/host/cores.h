#pragma once

#include <filesystem>
#include <string>

namespace flowrun {

/// The cores that this process may keep busy: those that it may run on, but no more than Slurm gave
/// its task or its control group's quota allows.
int usable_cores();

/// The tightest CPU quota of a process's control groups, in cores; infinite without one.
double cpu_quota(const std::filesystem::path& memberships = "/proc/self/cgroup",
                 const std::filesystem::path& groups = "/sys/fs/cgroup");

/// Equal for the processes that have those same cores.
std::string name_of_cores();

}  // namespace flowrun
