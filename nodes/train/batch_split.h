#pragma once

#include <cstdint>
#include <vector>

#include "runtime/ports.h"

// Takes a padded batch apart into batches without padding, and puts their results together.
namespace flowrun {

/// Places in the batch.
using ItemGroup = std::vector<std::int64_t>;

/// The items that have the same length in each of the `padded` tensors, the longest first.
std::vector<ItemGroup> groups_by_length(const Value::List& padded);

/// The part of an input that belongs to a group. `leader` is a padded input: a tensor with its axes
/// and its size in time is cut like it.
Value items_of(const Value& value, const ItemGroup& group, const Value& leader, bool cut);

/// One output for the batch, from that of each group. `full` is the output for some items at the
/// batch's full length. The axis along which the others are shorter is time.
Value join_groups(const Value::List& parts, const std::vector<ItemGroup>& groups,
                  const Value& full);

}  // namespace flowrun
