#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "core/check/bind.h"
#include "core/check/context.h"

namespace flowrun {

/// A flow while it is expanded and checked.
struct FlowDraft {
  GraphFlow flow;
  std::set<int> mentioned;        ///< Nodes that some expression or `needs` names.
  std::set<std::string> patched;  ///< Tables like [flow."instance/inner"] that found their node.
  bool complete = true;           ///< No node was left out for a mistake.
};

/// What a name in a flow or subgraph stands for: a node, or the outputs of a subgraph.
struct Symbol {
  int node = -1;
  std::vector<FlowOutput> ports = {};  ///< If it is no node.
  std::vector<int> needs = {};         ///< The nodes whose running means that it ran.
  bool broken = false;                 ///< Its mistake is reported; readers stay silent.
  Location origin =
      {};  ///< For a subgraph's input: the wire that feeds it, which is to blame for it.

  static Symbol of_node(int index) { return {.node = index, .needs = {index}}; }
  static Symbol of_mistake() { return {.broken = true}; }
};

/// The names that the nodes of a flow, or of one use of a subgraph, can read.
class NodeScope {
 public:
  /// `names` are all the nodes that will be defined, in order.
  NodeScope(FlowDraft& draft, std::vector<std::string> names)
      : draft_(draft), names_(std::move(names)) {}

  [[nodiscard]] const std::vector<std::string>& names() const { return names_; }
  void define(const std::string& name, Symbol symbol) { symbols_[name] = std::move(symbol); }

  /// Null after an error, or for a broken symbol.
  const Symbol* find(const std::string& name, const Location& where, const Place& place);
  /// The symbol that the value names, if it is nothing but the name of a sound one.
  const Symbol* bare(const Literal& written);

  std::optional<Expr> bind(const Literal& written, const Place& place);

  /// Every output of the symbol, as wires written at `where`.
  [[nodiscard]] std::vector<FlowOutput> ports_of(const Symbol& symbol, const Location& where) const;

  /// An `outputs` key: a table of expressions, one expression, or a node's name for all its ports.
  std::optional<std::vector<FlowOutput>> bind_outputs(const Literal& written, const Place& place);

 private:
  [[nodiscard]] Expr read_port(const Symbol& symbol, int port, const Location& where) const;
  [[nodiscard]] std::vector<std::string> port_names(const Symbol& symbol) const;
  std::optional<Expr> bind_name(const std::string& name, const Location& where, bool is_read,
                                const Place& place);

  FlowDraft& draft_;
  std::vector<std::string> names_;
  std::map<std::string, Symbol> symbols_;
};

/// A bound read of one output of a node.
Expr wire_to(const GraphFlow& flow, int node, int port);

}  // namespace flowrun
