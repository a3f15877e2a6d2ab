#pragma once

#include <string>
#include <vector>

#include "core/expand/scope.h"

namespace flowrun {

/// Turns the tables of a flow into one flat list of checked nodes, expanding subgraphs on the way.
class NodeExpander {
 public:
  /// `tables` counts the nodes and subgraph uses of the whole graph.
  NodeExpander(LoadContext& load, FlowDraft& draft, std::size_t& tables)
      : load_(load), draft_(draft), tables_(tables) {}

  /// Where the nodes of a flow, or of one use of a subgraph, stand.
  struct Site {
    std::string section;  ///< The name of the flow or subgraph.
    std::string prefix;   ///< "stft/" inside the instance `stft`.
    NodeScope& scope;
    Params& params;
    int gate = -1;            ///< A node that carries the conditions of the instances around it.
    std::int64_t rounds = 1;  ///< How often a step runs them.
  };

  void expand(const Site& site);

  /// The names of a flow's or subgraph's nodes.
  static std::vector<std::string> node_names(const Literal& document, const std::string& section);

 private:
  Symbol expand_table(const Literal::Entry& entry, const Site& site);
  int append(GraphNode node, int gate);

  // Subgraphs, in subgraph.cpp.
  Symbol instantiate(const Literal& table, const Literal::Entry& subgraph, const Site& outer,
                     const Place& place);
  bool declare_params(const Literal& table, const Literal::Entry& subgraph, const Place& place,
                      Params& params);
  int open_gate(const Literal& table, const Site& outer, const Place& place);
  void connect_inputs(const Literal& table, const Literal::Entry& subgraph, const Site& outer,
                      const Site& inner, const Place& place);
  Symbol connect_outputs(const Literal& table, const Literal::Entry& subgraph, const Site& outer,
                         const Site& inner, const Place& place);
  /// A node that yields the expression.
  [[nodiscard]] GraphNode carrier(std::string name, Expr expr, const Location& where) const;

  // Loops, in loop.cpp.
  /// Whether the table's `repeat` is the language's, and no param of the subgraph.
  static bool repeats(const Literal& table, const Literal::Entry& subgraph);
  std::int64_t read_rounds(const Literal& table, const Site& outer, const Place& place);
  /// Returns the loop's index in the flow.
  std::size_t open_loop(std::int64_t rounds, const Literal::Entry& subgraph, const Site& inner,
                        const Place& place);
  void close_loop(std::size_t loop, const Site& inner);

  LoadContext& load_;
  FlowDraft& draft_;
  std::size_t& tables_;
  std::vector<std::string> open_subgraphs_;
};

}  // namespace flowrun
