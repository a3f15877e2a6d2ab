#pragma once

#include <functional>

#include "runtime/ranks/job.h"

namespace flowrun {

/// Joins the job's other ranks over c10d, and returns the exit status of `work`. If that fails
/// here or elsewhere, or a rank dies or stalls for `timeout` seconds, the cause is printed and the
/// process exits instead.
int work_in_group(const Job& job, double timeout, const std::function<int(Ranks&)>& work);

}  // namespace flowrun
