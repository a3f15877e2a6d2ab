#pragma once

#include <optional>
#include <string_view>

#include "runtime/value.h"

// The functions of the expression language on values with padding. Each item gets the result that
// it would get alone, and a mean counts all items alike.
namespace flowrun {

/// The lengths of an elementwise function's result, of this shape: what is valid in all arguments.
Lengths elementwise_lengths(const Value::List& args, at::IntArrayRef shape);

/// The sum of two sounds, which lasts as long as the longer. Nothing for any other call, or if
/// neither has padding.
std::optional<Value> mix_padded(std::string_view name, const Value::List& args);

/// Nothing unless the function reduces a tensor, and that has padding.
std::optional<Value> reduce_padded(std::string_view name, const Value::List& args);

/// Mends `plain`, the result of a function that knows nothing of padding, if the function
/// rearranges tensors that have some.
Value rearrange_padded(std::string_view name, const Value::List& args, const Value& plain);

}  // namespace flowrun
