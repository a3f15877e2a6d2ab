#include "runtime/errors.h"

#include <c10/util/Exception.h>
#include <fmt/format.h>

#include "core/diagnostic.h"

namespace flowrun {

std::string describe_node(const GraphFlow& flow, const GraphNode& node) {
  return fmt::format("node '{}.{}' ({})", flow.name, node.name, node.where.str());
}

std::string plain_message(const std::exception& error) {
  if (dynamic_cast<const std::bad_alloc*>(&error) != nullptr) return "out of memory";
  const auto* from_torch = dynamic_cast<const c10::Error*>(&error);
  return from_torch != nullptr ? from_torch->what_without_backtrace() : error.what();
}

int exit_status_of(const std::exception& error) {
  const auto* in_node = dynamic_cast<const NodeError*>(&error);
  const bool bad_input = in_node != nullptr ? in_node->bad_input()
                                            : dynamic_cast<const InputError*>(&error) != nullptr;
  return bad_input ? 2 : 1;
}

bool is_out_of_memory(std::string_view message) {
  return std::ranges::any_of(
      std::initializer_list<std::string_view>{"out of memory", "can't allocate memory",
                                              "_ALLOC_FAILED"},
      [&](std::string_view words) { return message.find(words) != std::string_view::npos; });
}

}  // namespace flowrun
