#include "core/check/flows.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <utility>

#include "core/check/audio.h"
#include "core/check/options.h"
#include "core/check/values.h"
#include "core/expand/nodes.h"
#include "core/expr/fold.h"
#include "core/limits.h"
#include "core/plan/plan.h"
#include "core/plan/rehearsal.h"
#include "core/read/words.h"
#include "core/text.h"

namespace flowrun {
namespace {

void read_flow_length(const Literal& table, const Place& place, GraphFlow& flow) {
  if (const auto steps = place.read(table, "steps", Splice::expression);
      steps && !steps->is<Literal::None>()) {
    flow.steps = bind_expr(*steps, Reads::epoch_length, place);
    if (flow.steps && flow.steps->kind == Expr::Kind::constant) {
      const OptionSpec spec{
          "steps", OptionKind::integer, "How many steps the flow takes.", {}, at_least(0)};
      flow.steps->value =
          checked_value(located(flow.steps->value, steps->where), spec, place.load.report)
              .value_or(0);
    }
  }
  if (const auto until = place.read(table, "until", Splice::expression);
      until && !until->is<Literal::None>()) {
    flow.until = bind_expr(*until, Reads::run, place);
  }
}

Precision read_precision(const Literal& table, const Place& place) {
  const OptionSpec spec{.name = "precision", .kind = OptionKind::text, .choices = precision_names};
  std::optional<Literal> name = read_option(table, spec, place);
  if (name && name->is<Literal::None>()) {
    name = place.params.value_of("precision");
    if (name && name->is<std::string>() && !holds(precision_names, name->as<std::string>())) {
      place.load.report.warning(
          name->where,
          fmt::format("{} is no precision, so models compute in float32", name->brief()),
          "write bf16, fp16 or float32; if the param means something else, set precision under "
          "each [flow.<name>]");
    }
  }
  if (!name || !name->is<std::string>()) return Precision::float32;
  const auto found = std::ranges::find(precision_names, name->as<std::string>());
  return found == precision_names.end() ? Precision::float32
                                        : static_cast<Precision>(found - precision_names.begin());
}

/// The base must stand above the flow, which rules out cycles.
void read_base(const Literal& table, const Place& place, GraphFlow& flow) {
  Report& report = place.load.report;
  const Literal base =
      read_option(table, {"builds_on", OptionKind::text}, place).value_or(Literal());
  if (base.is<std::string>()) {
    std::vector<std::string> earlier = keys_of(place.load.document.find("flow"));
    earlier.erase(std::ranges::find(earlier, flow.name), earlier.end());
    if (holds(earlier, base.as<std::string>())) {
      flow.builds_on = base.as<std::string>();
    } else {
      report.unknown(base.where, "earlier flow", base.as<std::string>(), earlier);
    }
  }
  flow.inherits = read_inherits(table, place);
}

void check_patches(const FlowDraft& draft, const LoadContext& load) {
  for (const Literal::Entry& entry : entries_of(load.document.find(draft.flow.name))) {
    if (entry.key.find('/') == std::string::npos || draft.patched.contains(entry.key)) continue;
    load.report.unknown(entry.key_where, "node in a subgraph named", entry.key,
                        names_of(draft.flow.nodes));
  }
}

/// Whether a flow that steps no optimizer goes on for ever.
bool never_ends(const GraphFlow& flow) {
  if (flow.steps || !flow.until) return false;
  if (const auto truth = constant_truth(*flow.until)) return !*truth;
  const bool sets_state = std::ranges::any_of(flow.nodes, [](const GraphNode& node) {
    return node.spec->role == Role::set && !node.pruned;
  });
  bool moves = false;
  for_each_part(*flow.until, [&](const Expr& part) {
    const bool ticks =
        part.kind == Expr::Kind::clock && (part.clock == Clock::step || part.clock == Clock::epoch);
    moves = moves || ticks || (part.kind == Expr::Kind::state && sets_state);
  });
  return !moves;
}

}  // namespace

std::vector<std::string> read_inherits(const Literal& flow, const Place& place) {
  const OptionSpec inherits{"inherits", OptionKind::models, "", Literal::List{}};
  const Literal models = read_option(flow, inherits, place).value_or(Literal::List{});
  std::vector<std::string> names;
  for (const Literal& model : models.as<Literal::List>()) names.push_back(model.as<std::string>());
  return names;
}

FlowChecker::Checked* FlowChecker::check(const Literal& name) {
  Report& report = load_.report;
  const auto& key = name.as<std::string>();
  if (holds(open_, key)) {
    report.error(name.where,
                 fmt::format("flows evaluate each other: {} -> {}", fmt::join(open_, " -> "), key),
                 "evaluate another flow");
    return nullptr;
  }
  if (const auto done = flows_.find(key); done != flows_.end()) return &done->second;
  const Literal::Entry* declaration = find_entry(load_.document.find("flow"), key);
  if (declaration == nullptr) {
    report.unknown(name.where, "flow", key, keys_of(load_.document.find("flow")));
    return nullptr;
  }
  if (open_.size() >= limits::eval_depth) {
    report.fatal(name.where,
                 fmt::format("flows evaluate each other more than {} deep", limits::eval_depth));
  }
  Checked& checked = flows_[key];
  checked.draft.flow = {.name = key, .where = declaration->key_where};
  const std::string outer_node = std::exchange(report.node, {});
  Tally outer_tally = std::exchange(report.tally, {});
  open_.push_back(key);
  if (!holds(top_level_keys, key) &&
      expect_table(declaration->value, "the flow " + in_quotes(key), report))
    expand(*declaration, checked);
  open_.pop_back();
  checked.unset = report.tally.unset;
  plan(checked);
  report.tally = std::move(outer_tally);
  report.node = outer_node;
  return &checked;
}

void FlowChecker::expand(const Literal::Entry& declaration, Checked& checked) {
  Report& report = load_.report;
  GraphFlow& flow = checked.draft.flow;
  const Literal& table = declaration.value;
  const Place place{load_, load_.params, {"flow", flow.name}, flow.where};
  const auto meant = check_keys(
      table,
      {"help", "steps", "until", "outputs", "precision", "builds_on", "inherits", "prefetch"},
      "key of a flow named", report);
  flow.help =
      read_option(table, {"help", OptionKind::text, "", ""}, place).value_or("").as<std::string>();
  read_flow_length(table, place, flow);
  flow.precision = read_precision(table, place);
  const auto prefetch = read_option(
      table, {.name = "prefetch", .kind = OptionKind::integer, .range = between(1, 4096)}, place);
  if (prefetch && prefetch->is<std::int64_t>()) flow.prefetch = prefetch->as<std::int64_t>();
  read_base(table, place, flow);
  NodeScope scope(checked.draft, NodeExpander::node_names(load_.document, flow.name));
  if (scope.names().empty()) {
    std::vector<std::string> others = keys_of(load_.document.find("flow"));
    std::erase(others, flow.name);
    if (report.excused.contains(flow.name)) return;
    report.error(flow.where, fmt::format("the flow {} has no nodes", in_quotes(flow.name)),
                 closest(flow.name, others).empty()
                     ? fmt::format("add them as [{}.<name>]", flow.name)
                     : suggestion(flow.name, others));
    return;
  }
  NodeExpander(load_, checked.draft, tables_).expand({flow.name, "", scope, load_.params});
  if (checked.draft.complete) check_patches(checked.draft, load_);
  const auto written = place.read(table, "outputs", Splice::expression);
  if (auto outputs = written ? scope.bind_outputs(*written, place) : std::nullopt) {
    flow.outputs = std::move(*outputs);
    checked.outputs_known = !holds(meant, "outputs");
  }
}

void FlowChecker::plan(Checked& checked) {
  Report& report = load_.report;
  GraphFlow& flow = checked.draft.flow;
  // A flow with mistakes is still planned, for its drawing, but what that finds may be false.
  Report unheard = Report::muted();
  const auto if_sound = [&]() -> Report& { return report.tally.mistakes == 0 ? report : unheard; };
  assign_lanes(flow, checked.draft.complete && report.excused.empty() ? report : unheard);
  prune(flow, checked.draft.mentioned, if_sound());
  check_evaluations(checked);
  link_optimizers(flow, load_.graph, if_sound());
  plan_tapes(flow, load_.graph, if_sound());
  if (report.tally.mistakes == 0) plan_joint_calls(flow, load_.graph);
  find_guards(flow);
  check_audio(flow, load_);
}

void FlowChecker::check_evaluations(Checked& checked) {
  const GraphFlow& flow = checked.draft.flow;
  for (const GraphNode& node : flow.nodes) {
    for (const std::string& name :
         node.pruned ? std::vector<std::string>{} : options_of_kind(node, OptionKind::flow)) {
      const Checked& other = flows_.at(name);
      for (const UnsetParam& param : other.unset) {
        if (index_of(checked.unset, param.name) < 0) checked.unset.push_back(param);
      }
      Report& report = about(node, flow, load_.report);
      if (other.draft.flow.trains) {
        report.error(
            node.where,
            fmt::format("the flow '{}' updates an optimizer, so it cannot be evaluated", name),
            "evaluate a flow without an update");
      } else if (never_ends(other.draft.flow)) {
        report.error(node.where,
                     fmt::format("the flow '{}' never ends: nothing in it changes its until", name),
                     "give it steps, or drop until for one pass over its data");
      }
    }
  }
}

}  // namespace flowrun
