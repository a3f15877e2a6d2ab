#pragma once

#include <string>

#include "core/graph.h"

namespace flowrun {

class Session;

/// What one name after --inspect stands for.
struct InspectionTarget {
  enum class Kind { node, layer, tensor };

  /// `name` is a node of `flow` or "flow.node", a subgraph's instance, "node.output", or a path in
  /// a model. "model." before it makes it the last. Throws InputError.
  static InspectionTarget find(const std::string& name, const GraphFlow& flow, Session& session);

  /// `in` is the flow or model that the node, layer or tensor at `place` lies in.
  [[nodiscard]] bool covers(Kind of, const std::string& in, const std::string& place) const;

  std::string name;
  Kind kind = Kind::node;
  std::string owner;
  std::string path;
  bool is_prefix = false;  ///< It stands for all whose places start with `path`.
  std::string port = {};   ///< Empty for all of a node's outputs.
};

}  // namespace flowrun
