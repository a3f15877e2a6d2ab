#include "core/plan/rehearsal.h"

#include <algorithm>
#include <set>

#include "core/expr/fold.h"
#include "core/plan/reads.h"

namespace flowrun {
namespace {

/// The operands of a chain of `and`, but for constant ones.
std::vector<Expr> terms_of(const Expr& condition) {
  if (constant_truth(condition).has_value()) return {};
  if (condition.kind != Expr::Kind::call || condition.name != "and") return {condition};
  std::vector<Expr> terms = terms_of(condition.args[0]);
  for (Expr& term : terms_of(condition.args[1])) terms.push_back(std::move(term));
  return terms;
}

/// By node and port, the values that follow from clocks, state and draws alone.
using Scheduled = std::set<std::pair<int, int>>;

bool reads_data(const Expr& expr, const Scheduled& scheduled) {
  bool found = false;
  for_each_read(expr, [&](const Expr& read) {
    found = found || !scheduled.contains({read.index, read.port});
  });
  return found;
}

}  // namespace

void find_guards(GraphFlow& flow) {
  Scheduled scheduled;
  for (int index = 0; index < std::ssize(flow.nodes); ++index) {
    GraphNode& node = flow.nodes[index];
    for (Expr& term : node.when ? terms_of(*node.when) : std::vector<Expr>()) {
      if (reads_data(term, scheduled)) node.guards.push_back(std::move(term));
    }
    const bool only_names = node.spec->role == Role::plain && node.guards.empty() &&
                            node.spec->outputs_from == Outputs::of_inputs;
    for (int port = 0; only_names && port < std::ssize(node.wires); ++port) {
      if (!reads_data(node.wires[port].expr, scheduled)) scheduled.emplace(index, port);
    }
  }
}

bool is_rehearsed_faithfully(const GraphFlow& flow, const GraphNode& asked, bool evaluation) {
  std::vector<bool> faithful;
  const auto reads_faithfully = [&](const Expr* expr) {
    bool all = true;
    for_each_part(*expr, [&](const Expr& part) {
      if (part.kind == Expr::Kind::updates || part.kind == Expr::Kind::state) all = false;
      if (part.kind == Expr::Kind::wire && part.index < std::ssize(faithful) &&
          !faithful[part.index])
        all = false;
    });
    return all;
  };
  for (const GraphNode& node : flow.nodes) {
    const bool forced = (node.when && node.guards.size() < terms_of(*node.when).size()) ||
                        node.every || node.spec->role == Role::update;
    const bool applies_model = node.spec->outputs_from == Outputs::of_method;
    faithful.push_back(
        !forced && !(evaluation && applies_model) &&
        std::ranges::all_of(node.needs, [&](int need) -> bool { return faithful[need]; }) &&
        std::ranges::all_of(expressions_of(node), reads_faithfully));
    if (&node == &asked) break;
  }
  return faithful.back();
}

}  // namespace flowrun
