#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "core/expand/params.h"
#include "core/graph.h"
#include "core/report.h"

namespace flowrun {

/// What the stages of one load share.
struct LoadContext {
  const Catalog& catalog;
  Report& report;
  const Literal& document;
  Params& params;  ///< The graph's own.
  Graph& graph;
  /// A copy of the document, in which relative paths are replaced as they are met.
  Literal& resolved;
  /// Checks a flow if that has not been done; null after an error.
  std::function<const GraphFlow*(const Literal& name)> flow = {};
  /// Where `[init]` requires weights, if none are named.
  std::optional<Location> missing_init = {};
};

/// One table of the document that is being read, such as a node or a model.
struct Place {
  LoadContext& load;
  Params& params;
  std::vector<std::string> path;  ///< Of keys, from the top of the document.
  Location where;

  /// The table's `key` after `${...}`: none if it is not written, and nothing after an error.
  [[nodiscard]] std::optional<Literal> read(const Literal& table, std::string_view key,
                                            Splice splice = Splice::plain) const {
    const Literal* raw = table.find(key);
    return raw == nullptr ? Literal() : params.resolve(*raw, splice);
  }
};

}  // namespace flowrun
