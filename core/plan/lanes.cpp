#include <fmt/format.h>

#include <algorithm>

#include "core/plan/plan.h"
#include "core/plan/reads.h"
#include "core/text.h"

namespace flowrun {
namespace {

int first_in_role(const GraphFlow& flow, Role role) {
  const auto found =
      std::ranges::find(flow.nodes, role, [](const GraphNode& node) { return node.spec->role; });
  return found == flow.nodes.end() ? -1 : static_cast<int>(found - flow.nodes.begin());
}

/// Whether the flow has one source at its top and one batch, or neither.
bool check_data_lane_ends(const GraphFlow& flow, Report& report) {
  const int mistakes = report.tally.mistakes;
  const int source = first_in_role(flow, Role::source);
  for (int i = 0; i < std::ssize(flow.nodes); ++i) {
    const GraphNode& node = flow.nodes[i];
    const bool is_source = node.spec->role == Role::source;
    if (!is_source && node.spec->role != Role::batch) continue;
    about(node, flow, report);
    const int first = is_source ? source : flow.batch;
    if (i != first) {
      report.error(node.where,
                   fmt::format("a flow has only one {}, and that is '{}'",
                               is_source ? "source" : "batch", flow.nodes[first].name),
                   "remove one of them");
    } else if (is_source && i > 0) {
      report.error(node.where, "a source must be the first node of its flow",
                   "move it above " + in_quotes(flow.nodes[0].name));
    } else if (is_source && flow.batch < 0) {
      report.error(node.where, "the source's items never reach a batch",
                   "add a node with type = \"batch\" below the nodes that work on one item");
    } else if (source < 0) {
      report.error(node.where, "the batch has no source of items",
                   "start the flow with a node that lists files");
    } else if (node.when || node.every || !node.needs.empty() || !node.otherwise.empty()) {
      report.error(
          node.where,
          fmt::format("{} runs on every step, so it takes no when, every, needs or otherwise",
                      node.spec->type),
          "put the condition on another node");
    }
  }
  return report.tally.mistakes == mistakes;
}

bool check_placement(const GraphNode& node, const GraphFlow& flow, Report& report) {
  const std::string batch = flow.batch < 0 ? "" : in_quotes(flow.nodes[flow.batch].name);
  if (node.spec->placement == Placement::data && node.lane != Lane::data) {
    report.error(
        node.where,
        node.spec->type + " works on one item, so it must stand between a source and a batch",
        flow.batch < 0 ? "add those to the flow" : "move it above " + batch);
    return false;
  }
  if (node.concurrency > 0 && (node.lane != Lane::data || node.spec->role == Role::batch)) {
    report.error(node.where, "only a node above the batch takes several items at once",
                 "remove concurrency");
    return false;
  }
  if ((node.spec->placement == Placement::step || node.spec->role == Role::reduce) &&
      node.lane == Lane::data) {
    report.error(node.where,
                 node.spec->type + " works on a whole step, so it cannot stand above the batch",
                 "move it below " + batch);
    return false;
  }
  return true;
}

void check_runs_ahead(const GraphNode& node, Report& report) {
  const auto refuse = [&](const std::string& name, const Location& where) {
    report.error(where,
                 fmt::format("the data lane runs ahead of the step, so it cannot read {}", name),
                 "use step or epoch, or move the node below the batch");
  };
  if (node.every && node.every->optimizer >= 0) refuse("updates", node.where);
  for (const Expr* expr : expressions_of(node)) {
    for_each_part(*expr, [&](const Expr& part) {
      if (part.kind == Expr::Kind::updates || part.kind == Expr::Kind::state)
        refuse(in_quotes(part.name), part.value.where);
    });
  }
}

/// Checks a read of node `index` from below the batch.
void check_crossing(int index, const Location& where, const GraphFlow& flow, Report& report) {
  if (index >= flow.batch) return;
  const std::string& name = flow.nodes[index].name;
  const std::string& batch = flow.nodes[flow.batch].name;
  report.error(
      where,
      fmt::format("'{}' works on one item, and nodes below the batch see it only through '{}'",
                  name, batch),
      fmt::format("add in.<field> = \"{}\" to '{}', and read {}.<field>", name, batch, batch));
}

void check_reads(const GraphNode& node, const GraphFlow& flow, const std::set<int>& misplaced,
                 Report& report) {
  const auto check = [&](int index, const Location& where) {
    if (misplaced.contains(index)) return;
    if (node.lane != Lane::data) check_crossing(index, where, flow, report);
    if (flow.nodes[index].spec->role != Role::reduce) return;
    report.error(where,
                 in_quotes(flow.nodes[index].name) +
                     " yields only when its flow ends, so no node can read it",
                 fmt::format("name it in outputs under [flow.{}]", flow.name));
  };
  for (const Expr* expr : expressions_of(node)) {
    for_each_read(*expr, [&](const Expr& read) { check(read.index, read.value.where); });
  }
  for (const int need : node.needs) check(need, node.where);
}

}  // namespace

void assign_lanes(GraphFlow& flow, Report& report) {
  flow.batch = first_in_role(flow, Role::batch);
  for (int i = 0; i < std::ssize(flow.nodes); ++i) {
    GraphNode& node = flow.nodes[i];
    node.lane = node.spec->has(Effect::writes) ? Lane::background : Lane::step;
    if (i <= flow.batch) node.lane = Lane::data;
  }
  if (!check_data_lane_ends(flow, report)) return;
  std::set<int> misplaced;
  for (int i = 0; i < std::ssize(flow.nodes); ++i) {
    const GraphNode& node = flow.nodes[i];
    if (!check_placement(node, flow, about(node, flow, report))) {
      misplaced.insert(i);
      continue;
    }
    if (node.lane == Lane::data) check_runs_ahead(node, report);
    check_reads(node, flow, misplaced, report);
  }
  report.node.clear();
  for (const GraphLoop& loop : flow.loops) {
    if (loop.counter > flow.batch) continue;
    report.error(loop.where, "repeat works on a whole step, so it cannot stand above the batch",
                 "move it below " + in_quotes(flow.nodes[flow.batch].name));
  }
  for (const FlowOutput& output : flow.outputs) {
    for_each_read(output.expr, [&](const Expr& read) {
      check_crossing(read.index, read.value.where, flow, report);
    });
  }
}

}  // namespace flowrun
