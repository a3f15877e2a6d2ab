#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "nodes/io/tar.h"

// How the members of a shard form samples, and which of them are items.
namespace flowrun {

/// "a/7.Mask.png" has the key "a/7" and the suffix "mask.png".
struct MemberName {
  std::string key;
  std::string suffix;

  explicit MemberName(std::string_view name);
};

/// Neighbours with one key.
using Sample = std::vector<TarMember>;

/// Leaves out hidden members. A sample that repeats an earlier member's name gets a number.
std::vector<Sample> group_samples(std::vector<TarMember> members);

/// Visits the member of each sample that fits the `extensions` best, and those that only share its
/// key because their names have dots. Without extensions, it visits all that hold no fields.
/// Returns a warning if it is unclear whether others should have been visited too.
std::string visit_items(const std::vector<Sample>& samples,
                        const std::vector<std::string>& extensions,
                        const std::function<void(const TarMember&)>& visit);

}  // namespace flowrun
