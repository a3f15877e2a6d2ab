#pragma once

#include "runtime/batch_share.h"
#include "runtime/value.h"

// Values on wires, when each rank has only some of the batch's items.
namespace flowrun {

/// The value that one process would have, on every rank. Waits for the other ranks.
Value gather_batch(const Value& value, const BatchShare& share);

/// This rank's items of a tensor that has all of them along `axis`.
Value local_part(const Value& whole, std::int64_t axis, const BatchShare& share);

/// Gives lengths to each tensor that has some on another rank. Waits for the other ranks.
void agree_on_padding(std::vector<Value>& values, const BatchShare& share);

/// For what a node made from its rank's items: a tensor holds them along its first axis, and one
/// real number is taken for a mean over them, and becomes the mean over the whole batch.
Value result_of_items(const Value& value, const BatchShare& share);

/// Rank 0's number, so that no rounding can make ranks decide differently.
double broadcast_number(double number, Ranks& ranks);

}  // namespace flowrun
