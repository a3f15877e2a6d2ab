#pragma once

#include <span>
#include <string_view>

#include "core/literal.h"

namespace flowrun {

/// An operator or function of the expression language.
struct FunctionSpec {
  std::string_view name;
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
