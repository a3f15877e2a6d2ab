#include "runtime/host/cores.h"

#include <sched.h>
#include <tbb/info.h>

#include <algorithm>
#include <cmath>
#include <fstream>
#include <string>

#include "core/environment.h"

namespace flowrun {
namespace {

/// Version 2 has both numbers in one file, and "max" for no quota. Version 1 has -1.
double quota_of_group(const std::filesystem::path& group) {
  double quota = 0;
  double period = 0;
  std::ifstream(group / "cpu.max") >> quota >> period;
  if (period <= 0) {
    std::ifstream(group / "cpu.cfs_quota_us") >> quota;
    std::ifstream(group / "cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? quota / period : INFINITY;
}

}  // namespace

double cpu_quota(const std::filesystem::path& memberships, const std::filesystem::path& groups) {
  double tightest = INFINITY;
  std::ifstream lines(memberships);
  for (std::string id, controllers, path; std::getline(lines, id, ':') &&
                                          std::getline(lines, controllers, ':') &&
                                          std::getline(lines, path);) {
    // In a container, the top of the tree is the container's own group.
    std::filesystem::path group = groups / controllers;
    tightest = std::min(tightest, quota_of_group(group));
    for (const std::filesystem::path& part : std::filesystem::path(path).relative_path())
      tightest = std::min(tightest, quota_of_group(group /= part));
  }
  return tightest;
}

int usable_cores() {
  double cores = std::min<double>(tbb::info::default_concurrency(), std::ceil(cpu_quota()));
  const std::string given = environment_variable("SLURM_CPUS_PER_TASK").value_or("");
  if (const double of_task = std::strtod(given.c_str(), nullptr); of_task >= 1)
    cores = std::min(cores, of_task);
  return static_cast<int>(cores);
}

std::string name_of_cores() {
  std::string name;
  std::ifstream("/proc/sys/kernel/random/boot_id") >> name;
  cpu_set_t allowed{};
  ::sched_getaffinity(0, sizeof allowed, &allowed);
  for (int core = 0; core < CPU_SETSIZE; ++core) {
    if (CPU_ISSET(core, &allowed)) name += " " + std::to_string(core);
  }
  // Slurm has shared them out among its tasks already.
  if (environment_variable("SLURM_CPUS_PER_TASK"))
    name += " of task " + environment_variable("SLURM_PROCID").value_or("");
  return name;
}

}  // namespace flowrun
