#pragma once

#include <cstdint>
#include <optional>

#include "runtime/state/snapshot.h"

// Keeps each rank's copy of the run the same.
namespace flowrun {

class BuiltFlow;
class Session;

/// Throws InputError, naming a rank and the difference, unless all have one graph, one list of
/// data and one kind of device.
void check_ranks_agree(Session& session, const BuiltFlow& flow);

/// Gives every rank the weights of rank 0, which alone reads them, and all its other state if it
/// has `resumed`. Returns rank 0's `resumed`.
std::optional<std::int64_t> broadcast_state(Session& session, const BuiltFlow& flow,
                                            std::optional<std::int64_t> resumed);

/// Compares hashes of all the state that training reads, and says so. Throws if one differs.
void check_replicas(Session& session, const BuiltFlow& flow, std::int64_t step);

/// On rank 0: what a snapshot must take from all ranks in place of its own. Every rank must call
/// it.
TensorFiles gather_own_states(Session& session);

}  // namespace flowrun
