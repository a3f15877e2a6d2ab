#include "core/draw/folding.h"

#include <algorithm>

#include "core/read/table.h"

namespace flowrun::draw {

Folding::Folding(const GraphFlow& flow, const DrawOptions& options) {
  for (const SubgraphUse& use : flow.uses) uses_[use.name] = &use;
  const auto is_asked = [&](const std::string& name) { return holds(options.unfold, name); };
  for (const SubgraphUse& use : flow.uses) {
    if (options.unfold_all || std::ranges::any_of(names_to_unfold(use, flow), is_asked))
      reveal(use.name + "/");
  }
  // A subgraph that holds the data lane would hide that there is one.
  if (flow.batch >= 0) reveal(flow.nodes[flow.batch].name);
  for (const FaultyNode& node : flow.faulty_nodes) reveal(node.name);
  const std::string prefix = flow.name + ".";
  for (const Diagnostic& diagnostic : options.diagnostics) {
    if (diagnostic.severity == Diagnostic::Severity::error && diagnostic.node.starts_with(prefix))
      reveal(diagnostic.node.substr(prefix.size()));
  }
}

void Folding::reveal(const std::string& name) {
  for (const SubgraphUse* use : around(name)) unfolded_.insert(use);
}

const SubgraphUse* Folding::hider(const std::string& node) const {
  for (const SubgraphUse* use : around(node)) {
    if (!unfolded_.contains(use)) return use;
  }
  return nullptr;
}

std::string Folding::shown_as(const std::string& node) const {
  const SubgraphUse* use = hider(node);
  return use != nullptr ? use->name : node;
}

std::vector<const SubgraphUse*> Folding::around(const std::string& name) const {
  std::vector<const SubgraphUse*> found;
  for (auto slash = name.find('/'); slash != std::string::npos; slash = name.find('/', slash + 1)) {
    const auto use = uses_.find(std::string_view(name).substr(0, slash));
    if (use != uses_.end()) found.push_back(use->second);
  }
  return found;
}

std::vector<std::string> names_to_unfold(const SubgraphUse& use, const GraphFlow& flow) {
  return {use.name, flow.name + "." + use.name, use.type};
}

}  // namespace flowrun::draw
