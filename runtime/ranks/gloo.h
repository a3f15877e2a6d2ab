#pragma once

#include <torch/csrc/distributed/c10d/Backend.hpp>
#include <torch/csrc/distributed/c10d/Store.hpp>

#include "runtime/ranks/job.h"

namespace flowrun {

/// Connects to the other ranks over the interface GLOO_SOCKET_IFNAME, or else the one that leads
/// to the job's store.
c10::intrusive_ptr<c10d::Backend> open_gloo(const c10::intrusive_ptr<c10d::Store>& store,
                                            const Job& job, std::chrono::milliseconds timeout);

}  // namespace flowrun
