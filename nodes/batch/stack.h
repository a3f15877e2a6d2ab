#pragma once

#include <string_view>

#include "runtime/value.h"

namespace flowrun {

/// Joins one value for each item into one for the batch. Tensors gain a first axis, and their last
/// is filled with `pad` up to the longest, which their lengths record. Numbers become a tensor,
/// and the rest stays a list. Throws InputError, naming `wire`, for items that do not fit together.
Value stack_items(const Value::List& items, double pad, std::string_view wire);

}  // namespace flowrun
