#pragma once

#include <functional>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "core/draw/draw_options.h"
#include "core/graph.h"

namespace flowrun::draw {

/// Which subgraphs of a flow are drawn as one box. Those that the options name are unfolded, and so
/// are those around them, the batch or a mistake.
class Folding {
 public:
  Folding(const GraphFlow& flow, const DrawOptions& options);

  /// The subgraph that hides the node, or null if it is seen.
  [[nodiscard]] const SubgraphUse* hider(const std::string& node) const;
  /// The name of that subgraph, or else the node's own.
  [[nodiscard]] std::string shown_as(const std::string& node) const;
  /// The subgraphs that hold a node or a subgraph, outermost first.
  [[nodiscard]] std::vector<const SubgraphUse*> around(const std::string& name) const;

 private:
  void reveal(const std::string& name);

  std::map<std::string, const SubgraphUse*, std::less<>> uses_;
  std::set<const SubgraphUse*> unfolded_;
};

/// The names by which `DrawOptions::unfold` can mean this subgraph.
std::vector<std::string> names_to_unfold(const SubgraphUse& use, const GraphFlow& flow);

}  // namespace flowrun::draw
