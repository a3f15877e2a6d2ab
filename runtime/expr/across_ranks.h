#pragma once

#include <functional>
#include <string_view>

#include "core/expr/functions.h"
#include "runtime/batch_share.h"
#include "runtime/expr/tensor_functions.h"

namespace flowrun {

/// A function of the expression language, as one process would call it.
using PlainFunction = std::function<Value(const Value::List& args)>;

/// Whether the value holds or counts the batch's items, at any depth.
bool is_sharded(const Value& value);

/// The function's result for the whole batch, or this rank's items of that, where `args` tell of
/// items. A count of items stays the whole batch's, and becomes this rank's only in a shape.
Value call_across_ranks(Sharding rule, Value::List args, const PlainFunction& plain,
                        FunctionContext& context, const BatchShare& share);

}  // namespace flowrun
