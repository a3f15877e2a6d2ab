#pragma once

#include <optional>
#include <torch/csrc/distributed/c10d/Store.hpp>
#include <vector>

#include "runtime/ranks/job.h"
#include "runtime/ranks/verdict.h"

namespace flowrun {

/// One connection to the c10d store in which a job's ranks find each other, and leave heartbeats
/// and the verdict. Each call waits for the store, and throws if it is gone.
class Rendezvous {
 public:
  enum class Role { guest, host };

  /// A host serves on `socket` if there is one, and otherwise on the job's port.
  Rendezvous(const Job& job, Role role, double timeout, std::optional<int> socket = {});

  /// A part of the store for someone else's keys.
  [[nodiscard]] c10::intrusive_ptr<c10d::Store> prefixed_store(const std::string& name) const;

  /// A name for this start, which all its ranks get alike. A launcher's store outlives restarts,
  /// and each of its machines counts only its own. Gives up waiting after `timeout`, or a signal.
  [[nodiscard]] std::string agree_on_attempt(const Ranks::Place& place, double timeout) const;

  void post(int rank, const Heartbeat& beat) const;
  [[nodiscard]] bool has_come(int rank) const;
  /// Only of ranks that have come.
  [[nodiscard]] std::vector<Heartbeat> heartbeats(const std::vector<int>& ranks) const;

  /// The first one stands. Returns whether it is this one.
  [[nodiscard]] bool propose(const Verdict& verdict) const;
  [[nodiscard]] std::optional<Verdict> verdict() const;

 private:
  c10::intrusive_ptr<c10d::Store> store_;
};

std::chrono::milliseconds as_milliseconds(double seconds);

}  // namespace flowrun
