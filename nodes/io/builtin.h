#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

namespace flowrun {

/// Starts the paths of data that is computed instead of read, so that a graph runs without any.
inline constexpr std::string_view builtin_prefix = "builtin:";

struct BuiltinSet {
  std::function<std::vector<std::string>()> names;  ///< Of its items, without the prefix.
  /// Empty for a name that has no caption in this set.
  std::function<std::string(std::string_view name)> caption = {};
};

using BuiltinSets = std::map<std::string, BuiltinSet, std::less<>>;

/// By the name that follows the prefix.
BuiltinSets& builtin_sets();

/// One of these at namespace scope adds to them.
struct RegisterBuiltinSets {
  explicit RegisterBuiltinSets(BuiltinSets (*list)()) noexcept { builtin_sets().merge(list()); }
};

/// Empty if no set has one.
std::string builtin_caption(std::string_view name);

}  // namespace flowrun
