#pragma once

#include <span>
#include <string_view>

#include "core/literal.h"

namespace flowrun {

/// What a function does with the axis along which each rank has only its own items.
enum class Sharding {
  elementwise,  ///< Each rank works alone.
  mean,         ///< Over all elements, or along the axis of its second argument.
  sum,
  minimum,  ///< Of one argument; of two, it is elementwise.
  maximum,
  norm,
  rms,
  deviation,
  length,      ///< Of the first axis, or of that of its second argument.
  element,     ///< Takes one index of the first axis, or one element of a list.
  along_axis,  ///< Rearranges the axis of its second argument.
  chunk,       ///< Takes one of equal parts of the first axis.
  transpose,
  concatenate,
  stack,
  reshape,
  fills_first,  ///< Makes a tensor of the shape that is its first argument.
  fills_third,
  fills_like,  ///< Makes a tensor of the shape of its argument.
  gathers,     ///< It needs the whole batch, on every rank.
};

/// An operator or function of the expression language.
struct FunctionSpec {
  /// Has no default constructor, so that no function can be declared without its rule.
  struct Rule {
    Rule(Sharding value) : sharding(value) {}
    Sharding sharding;
  };

  std::string_view name;
  Rule rule;
  int min_args = 0;
  int max_args = 0;
  std::string_view usage;  ///< "clamp(x, low, high)"
  std::string_view help;
  bool draws = false;           ///< Takes random numbers, so only the runtime evaluates it.
  bool stops_gradient = false;  ///< No gradient flows from the result into the arguments.
  /// Evaluates it on host values and throws InputError on bad ones; null if it needs the runtime.
  Literal (*on_host)(std::span<const Literal> args) = nullptr;
};

std::span<const FunctionSpec> all_functions();

/// Null when the language has no such function.
const FunctionSpec* find_function(std::string_view name);

/// False for none, false, zero, empty text and the empty list.
bool is_true(const Literal& value);

}  // namespace flowrun
