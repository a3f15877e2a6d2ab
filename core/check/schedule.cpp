#include "core/check/schedule.h"

#include <fmt/format.h>

#include <map>

#include "core/check/bind.h"
#include "core/check/values.h"
#include "core/expr/fold.h"
#include "core/read/table.h"

namespace flowrun {
namespace {

/// The steps after warm-up; never zero.
constexpr std::string_view decay_length = "max(total - warmup, 1)";

/// The share of the peak at time `of`, as an expression over the schedule's fields.
std::string schedule_formula(const Options& fields) {
  const std::string ramp = fields.text("ramp") == "linear" ? "lerp(ramp_from, 1, of / warmup)"
                                                           : "ramp_from ** (1 - of / warmup)";
  const std::string progress = fmt::format("min((of - warmup) / {}, 1)", decay_length);
  const std::map<std::string, std::string> decays = {
      {"constant", "1"},
      {"linear", fmt::format("lerp(1, floor, {})", progress)},
      {"exponential", "floor ** " + progress},
      {"warmup_cosine", fmt::format("floor + (1 - floor) / 2 * (1 + cos(pi * ({})))", progress)}};
  return fmt::format("peak * where(warmup > 0 and of < warmup, {}, {})", ramp,
                     decays.at(fields.text("schedule")));
}

/// A number within the spec's range, or an expression over clocks and state.
std::optional<Schedule> lower_quantity(const Literal& value, OptionSpec spec, const Place& place) {
  std::optional<Expr> expr =
      value.is<std::string>() ? bind_expr(value, Reads::run, place) : Expr::constant(value);
  if (!expr) return std::nullopt;
  if (expr->kind != Expr::Kind::constant) return Schedule{*expr, located(expr->str(), value.where)};
  spec.kind = OptionKind::number;
  const auto number = checked_value(located(expr->value, value.where), spec, place.load.report);
  if (!number) return std::nullopt;
  return Schedule{Expr::constant(*number), *number};
}

std::vector<OptionSpec> schedule_fields(const Literal& table, const OptionSpec& option) {
  const Literal* ramp = table.find("ramp");
  const bool exponential = ramp != nullptr && ramp->str() == "\"exponential\"";
  const auto quantity = OptionKind::schedule;
  return {{"schedule",
           OptionKind::text,
           "",
           {},
           {},
           {"warmup_cosine", "constant", "linear", "exponential"}},
          {"of", quantity, "The clock that it follows.", "step"},
          {"peak", quantity, "The value at the end of the warm-up.", {}, option.range},
          {"warmup", quantity, "The length of the warm-up.", 0, at_least(0)},
          {"total", quantity, "When the decay ends.", "steps", at_least(0)},
          {"floor", quantity, "The last value, as a share of the peak.", 0, between(0, 1)},
          {"ramp", OptionKind::text, "", "linear", {}, {"linear", "exponential"}},
          {"ramp_from",
           quantity,
           "The first value, as a share of the peak.",
           exponential ? 1e-4 : 0.0,
           {0, 1, exponential}}};
}

bool read_schedule_field(const Literal& table, const OptionSpec& field, const Place& place,
                         Options& fields) {
  const Literal* written = table.find(field.name);
  const Literal value = written != nullptr ? *written : located(field.default_value, table.where);
  if (value.is<Literal::None>()) {
    place.load.report.error(table.where, fmt::format("the schedule lacks '{}'", field.name),
                            "write { schedule = \"warmup_cosine\", peak = 3e-4, ... }");
    return false;
  }
  if (field.kind == OptionKind::text) {
    slot(fields.values, field.name) = value;
    return checked_value(value, field, place.load.report).has_value();
  }
  const auto quantity = lower_quantity(value, field, place);
  if (!quantity) return false;
  slot(fields.values, field.name) = quantity->written;
  fields.expressions[field.name] = quantity->expr;
  return true;
}

}  // namespace

std::optional<Schedule> lower_schedule(const Literal& value, const OptionSpec& spec,
                                       const Place& place) {
  if (!value.is<Literal::Table>()) return lower_quantity(value, spec, place);
  Report& report = place.load.report;
  const std::vector<OptionSpec> specs = schedule_fields(value, spec);
  const auto meant = check_keys(value, names_of(specs), "key of a schedule named", report);
  bool sound = meant.empty();
  Options fields;
  for (const OptionSpec& field : specs) {
    if (!holds(meant, field.name))
      sound = read_schedule_field(value, field, place, fields) && sound;
  }
  if (!sound) return std::nullopt;
  if (fields.text("schedule") == "exponential" &&
      constant_truth(fields.expression("floor")) == false) {
    report.error(value.where, "an exponential decay cannot reach a floor of 0",
                 "add floor = 0.01, or the share of the peak to end on");
    return std::nullopt;
  }
  const auto field = [&](const Expr& name) { return fields.expression(name.name); };
  return Schedule{fold(parse_expr(schedule_formula(fields)), field),
                  located(fields.values, value.where)};
}

}  // namespace flowrun
