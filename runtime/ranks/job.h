#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

#include "core/environment.h"
#include "runtime/ranks.h"

namespace flowrun {

/// How a launcher has told this process to find the other ranks.
struct Job {
  Ranks::Place place;
  std::string host;  ///< Of the store where the ranks meet.
  std::uint16_t port = 0;
  bool lead_hosts_store = true;
  bool one_machine = false;
  bool launched_by_flowrun = false;
  std::string attempt;  ///< Tells this start from earlier ones that used the same store.
};

/// Marks the ranks of `flowrun --ranks`.
inline constexpr const char* launched_variable = "FLOWRUN_LAUNCHED";

using Environment = std::function<std::optional<std::string>(const char* name)>;

/// From the variables of torchrun or srun; nothing for a process that is alone. Throws InputError.
std::optional<Job> job_from(const Environment& environment = environment_variable);

}  // namespace flowrun
