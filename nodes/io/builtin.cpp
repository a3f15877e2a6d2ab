#include "nodes/io/builtin.h"

namespace flowrun {

BuiltinSets& builtin_sets() {
  static BuiltinSets sets;
  return sets;
}

std::string builtin_caption(std::string_view name) {
  for (const auto& entry : builtin_sets()) {
    std::string caption = entry.second.caption ? entry.second.caption(name) : "";
    if (!caption.empty()) return caption;
  }
  return {};
}

}  // namespace flowrun
