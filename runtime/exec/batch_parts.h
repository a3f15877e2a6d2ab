#pragma once

#include "runtime/exec/batch_work.h"

namespace flowrun {

/// Tells all ranks of each other's part of a step's batch. Afterwards `batch` names the items, bad
/// files, warnings and error of the whole batch, as one process would have them. Its outputs stay
/// this rank's, padded as far as the whole batch's. Ranks that work apart share only their
/// troubles.
void shard_batch(Batch& batch, const BuiltFlow& flow, const Pass& pass, std::int64_t step);

}  // namespace flowrun
