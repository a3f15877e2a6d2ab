#pragma once

#include <stdexcept>
#include <string>

#include "core/graph.h"

namespace flowrun {

/// A failure whose message already names its node.
class NodeError : public std::runtime_error {
 public:
  NodeError(const std::string& message, bool bad_input)
      : std::runtime_error(message), bad_input_(bad_input) {}

  /// The graph or the data is at fault, as with an InputError.
  [[nodiscard]] bool bad_input() const { return bad_input_; }

 private:
  bool bad_input_;
};

/// "node 'train.load' (graph.toml:12:1)"
std::string describe_node(const GraphFlow& flow, const GraphNode& node);

/// The message without the C++ backtrace that LibTorch appends.
std::string plain_message(const std::exception& error);

/// 2 if the graph, the arguments or the data are at fault, else 1.
int exit_status_of(const std::exception& error);

/// Goes by the words, because Python and some models pass on only those.
bool is_out_of_memory(std::string_view message);

}  // namespace flowrun
