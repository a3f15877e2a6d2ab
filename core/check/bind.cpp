#include "core/check/bind.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "core/expand/defines.h"
#include "core/expr/fold.h"
#include "core/expr/functions.h"
#include "core/read/table.h"
#include "core/read/words.h"
#include "core/text.h"

namespace flowrun {
namespace {

struct ClockWord {
  Clock clock;
  Reads least;
};

const std::map<std::string, ClockWord> clock_words = {
    {"step", {Clock::step, Reads::run}},
    {"epoch", {Clock::epoch, Reads::run}},
    {"steps", {Clock::steps, Reads::lengths}},
    {"epoch_steps", {Clock::epoch_steps, Reads::epoch_length}}};

std::string what_may_be_read(Reads reads) {
  if (reads == Reads::epoch_length) return "use only numbers, ${params} and epoch_steps";
  if (reads == Reads::lengths) return "use only numbers, ${params}, steps and epoch_steps";
  return "use only numbers, ${params}, clocks and state";
}

template <class Named>
std::optional<Expr> bind_member(const std::string& name, const Location& where, Expr::Kind kind,
                                const std::vector<Named>& members, Report& report) {
  const std::size_t dot = name.find('.');
  if (dot == std::string::npos) {
    report.error(where, in_quotes(name) + " needs a name after a dot",
                 fmt::format("write {}.{}", name, members.empty() ? "<name>" : members[0].name));
    return std::nullopt;
  }
  const std::string member = name.substr(dot + 1);
  const int index = index_of(members, member);
  if (index >= 0) return Expr{.kind = kind, .name = name, .index = index};
  report.unknown(where, kind == Expr::Kind::state ? "[state] value" : "optimizer", member,
                 names_of(members));
  return std::nullopt;
}

std::optional<Expr> bind_name(const std::string& name, const Location& where, Reads reads,
                              const Place& place) {
  const std::string head = name.substr(0, name.find('.'));
  const auto clock = clock_words.find(name);
  const bool is_clock = clock != clock_words.end();
  Report& report = place.load.report;
  if (!is_clock && head != "updates" && head != "state") {
    if (holds(place.params.names(), name) || !closest(head, run_words).empty()) {
      report_unknown_name(name, where, {}, place);
      return std::nullopt;
    }
  } else if (reads >= (is_clock ? clock->second.least : Reads::run)) {
    if (is_clock)
      return Expr{.kind = Expr::Kind::clock, .name = name, .clock = clock->second.clock};
    const Graph& graph = place.load.graph;
    return head == "state"
               ? bind_member(name, where, Expr::Kind::state, graph.state, report)
               : bind_member(name, where, Expr::Kind::updates, graph.optimizers, report);
  }
  report.error(where, in_quotes(name) + " cannot be read here", what_may_be_read(reads));
  return std::nullopt;
}

bool holds_text(const Literal& value) {
  if (value.is<Literal::List>()) return std::ranges::any_of(value.as<Literal::List>(), holds_text);
  return value.is<std::string>();
}

bool holds_table(const Literal& value) {
  if (value.is<Literal::List>()) return std::ranges::any_of(value.as<Literal::List>(), holds_table);
  return value.is<Literal::Table>();
}

std::optional<Expr> constant_wire(const Literal& written, Report& report) {
  const Literal* marked = entries_of(&written).size() == 1 ? written.find("value") : nullptr;
  const Literal& value = marked != nullptr ? *marked : written;
  if (!holds_table(value) && (marked != nullptr || !holds_text(value)))
    return Expr::constant(value);
  report.error(
      written.where, written.brief() + " is not an expression",
      "write one expression in quotes, such as \"[a, b]\", or { value = ... } for plain text");
  return std::nullopt;
}

/// Binds the names of one expression.
struct Binder {
  void bind(Expr& part, bool is_read) {
    if (part.kind == Expr::Kind::call && reads != Reads::nodes && find_function(part.name)->draws) {
      place.load.report.error(written, part.name + "() cannot draw here", what_may_be_read(reads));
      sound = false;
    }
    std::optional<bool> truth;
    for (std::size_t i = 0; i < part.args.size(); ++i) {
      bind(part.args[i], is_read && (!truth || *truth == (i == 1)));
      if (i == 0 && sound && is_read && part.name == "where") {
        const Expr condition = fold(part.args[0]);
        if (condition.kind == Expr::Kind::constant) truth = is_true(condition.value);
      }
    }
    if (part.kind != Expr::Kind::name) return;
    const Report::Context context(place.load.report, define_behind(part));
    const Location where = place.params.origin_of(part.name, written);
    const std::string head = part.name.substr(0, part.name.find('.'));
    const bool is_node = !clock_words.contains(part.name) && head != "updates" && head != "state";
    std::optional<Expr> bound = reads == Reads::nodes && is_node
                                    ? nodes.bind(part.name, where, is_read)
                                    : bind_name(part.name, where, reads, place);
    sound = sound && bound;
    if (!bound) return;
    part = std::move(*bound);
    if (!part.value.where.source) part.value.where = where;
  }

  const Location& written;
  Reads reads;
  const Place& place;
  const NodeNames& nodes;
  bool sound = true;
};

}  // namespace

std::optional<Expr> bind_expr(const Literal& written, Reads reads, const Place& place,
                              const NodeNames& nodes) {
  Report& report = place.load.report;
  if (!written.is<std::string>()) return constant_wire(written, report);
  try {
    std::optional<Expr> expr =
        place.params.parse(written.as<std::string>(), written.where, nodes.has);
    if (!expr) return std::nullopt;
    Binder binder{written.where, reads, place, nodes};
    binder.bind(*expr, /*is_read=*/true);
    if (binder.sound) return fold(*expr);
  } catch (const InputError& error) {
    report.error(written.where, error.what());
  }
  return std::nullopt;
}

void report_unknown_name(const std::string& name, const Location& where,
                         std::vector<std::string> nodes, const Place& place) {
  Report& report = place.load.report;
  const std::string head = name.substr(0, name.find('.'));
  if (holds(place.params.names(), head)) {
    report.error(where, in_quotes(head) + " is a param, not a node or clock",
                 "write ${" + head + "}");
    return;
  }
  nodes.insert(nodes.end(), run_words.begin(), run_words.end());
  report.unknown(where, "node or clock", head, nodes);
}

}  // namespace flowrun
