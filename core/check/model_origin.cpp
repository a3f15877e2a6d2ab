#include "core/check/model_origin.h"

#include "core/check/options.h"
#include "core/check/values.h"
#include "core/read/arguments.h"
#include "core/read/lookup.h"
#include "core/read/words.h"

namespace flowrun {
namespace {

void add_overrides(const std::string& key, const Literal& value, std::vector<std::string>& all) {
  if (value.is<Literal::Table>()) {
    for (const Literal::Entry& entry : entries_of(&value))
      add_overrides(key.empty() ? entry.key : key + "." + entry.key, entry.value, all);
  } else {
    all.push_back(key + "=" + (value.is<std::string>() ? value.as<std::string>() : value.str()));
  }
}

std::optional<Prerequisite> read_prerequisite(const Literal& table, const Place& place) {
  Report& report = place.load.report;
  if (!expect_table(table, "trained_by", report)) return std::nullopt;
  check_keys(table, {"graph", "preset", "set"}, "key of trained_by named", report);
  const Literal* graph = table.find("graph");
  const Literal* preset = table.find("preset");
  const Literal* set = table.find("set");
  if (graph == nullptr) {
    report.error(table.where, "trained_by names no graph", R"(add graph = "...")");
    return std::nullopt;
  }
  if (!checked_value(*graph, {"graph", OptionKind::text}, report) ||
      (preset != nullptr && !checked_value(*preset, {"preset", OptionKind::text}, report)) ||
      (set != nullptr && !expect_table(*set, "set", report)))
    return std::nullopt;
  Prerequisite run{.graph = find_named_file(*graph),
                   .preset = preset != nullptr ? preset->as<std::string>() : ""};
  if (run.graph != graph->as<std::string>())
    slot(slot(slot_at(place.load.resolved, place.path), "trained_by"), "graph") =
        escaped(run.graph);
  if (set != nullptr) add_overrides("", *set, run.overrides);
  return run;
}

}  // namespace

void read_model_origin(const Literal& table, const Place& place, GraphModel& model) {
  Report& report = place.load.report;
  const auto read = [&](const std::string& key) {
    const bool is_option = model.spec != nullptr && index_of(model.spec->options, key) >= 0;
    return is_option ? Literal() : place.read(table, key).value_or(Literal());
  };
  if (const Literal name = read("stored_as");
      !name.is<Literal::None>() && checked_value(name, {"stored_as", OptionKind::text}, report) &&
      check_name(name.as<std::string>(), name.where, "a model", {}, report))
    model.stored_as = name.as<std::string>();
  if (const Literal run = read("trained_by"); !run.is<Literal::None>())
    model.trained_by = read_prerequisite(run, place);
  model.remember = read("remember");
  if (model.remember.is<Literal::None>() || !expect_table(model.remember, "remember", report))
    return;
  check_keys(model.remember, names_of(place.load.graph.params), "param", report);

  const Literal names = read("insists_on");
  if (names.is<Literal::None>()) return;
  const auto list = checked_value(names, {"insists_on", OptionKind::texts}, report);
  const std::vector<std::string> params = names_of(place.load.graph.params);
  for (const Literal& name : one_or_many(list.value_or(Literal::List{}))) {
    model.insists_on.push_back(name.as<std::string>());
    if (!holds(params, model.insists_on.back()))
      report.unknown(name.where, "param", model.insists_on.back(), params);
  }
}

}  // namespace flowrun
