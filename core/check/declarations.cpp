#include "core/check/declarations.h"

#include <fmt/format.h>

#include "core/check/model_origin.h"
#include "core/check/options.h"
#include "core/check/values.h"
#include "core/read/arguments.h"
#include "core/read/words.h"
#include "core/text.h"

namespace flowrun {
namespace {

std::string text_or_empty(const std::optional<Literal>& value) {
  return value && value->is<std::string>() ? value->as<std::string>() : "";
}

void read_state(LoadContext& load) {
  for (const Literal::Entry& entry : entries_of(load.document.find("state"))) {
    check_name(entry.key, entry.key_where, "a state value", {}, load.report);
    const auto initial = load.params.resolve(entry.value, Splice::plain);
    if (initial && !initial->is<bool>() && !initial->is_number()) {
      load.report.error(initial->where,
                        fmt::format("the state {} must start as a flag or a number, not {}",
                                    in_quotes(entry.key), initial->brief()),
                        "write true, false or a number, without quotes");
    }
    load.graph.state.push_back({entry.key, initial.value_or(0)});
  }
}

void read_copy(const Literal& table, const Literal& original, const Place& place,
               GraphModel& model) {
  const std::vector<GraphModel>& earlier = place.load.graph.models;
  Report& report = place.load.report;
  model.copy_of = original.as<std::string>();
  for (const Literal::Entry& entry : entries_of(&table)) {
    if (entry.key == "copy_of" || entry.key == "weights") continue;
    report.error(entry.key_where,
                 fmt::format("a copy cannot have its own {}", in_quotes(entry.key)),
                 "set it on " + in_quotes(model.copy_of));
  }
  const int index = index_of(earlier, model.copy_of);
  if (index < 0) {
    report.unknown(original.where, "earlier model", model.copy_of, names_of(earlier));
    return;
  }
  model.spec = earlier[static_cast<std::size_t>(index)].spec;
  model.options = earlier[static_cast<std::size_t>(index)].options;
  model.recompute = earlier[static_cast<std::size_t>(index)].recompute;
}

/// Reads the type and options of a model or an optimizer.
template <class Declared, class Specs>
void read_typed(const Literal& table, const Specs& specs, std::vector<std::string> other_keys,
                const Place& place, Declared& declared) {
  const std::string& kind = place.path[0];
  const auto type =
      read_type(table, kind, types_in(specs), keys_of(place.load.document.find(kind)), place);
  if (!type) return;
  declared.spec = &specs.at(*type);
  const int mistakes = place.load.report.tally.mistakes;
  declared.options =
      read_options(table, {*type, declared.spec->options, std::move(other_keys)}, place);
  if (place.load.report.tally.mistakes == mistakes)
    run_own_check(declared.spec->check, declared.options, {}, place);
}

GraphModel read_model(const Literal::Entry& entry, LoadContext& load) {
  GraphModel model{.name = entry.key, .where = entry.key_where};
  check_name(entry.key, entry.key_where, "a model", {}, load.report);
  if (!expect_table(entry.value, "the model " + in_quotes(entry.key), load.report)) return model;
  const Place place{load, load.params, {"model", entry.key}, entry.key_where};
  model.weights = text_or_empty(read_option(entry.value, {"weights", OptionKind::path}, place));
  const auto original = read_option(entry.value, {"copy_of", OptionKind::text}, place);
  if (original && original->is<std::string>()) {
    read_copy(entry.value, *original, place, model);
  } else if (original) {
    std::vector<std::string> other_keys = {"type", "copy_of", "weights", "recompute"};
    other_keys.insert(other_keys.end(), model_origin_keys.begin(), model_origin_keys.end());
    read_typed(entry.value, load.catalog.models, std::move(other_keys), place, model);
    if (model.spec != nullptr && index_of(model.spec->options, "recompute") < 0)
      model.recompute = read_option(entry.value, {"recompute", OptionKind::flag, "", false}, place)
                            .value_or(false)
                            .as<bool>();
    read_model_origin(entry.value, place, model);
  }
  return model;
}

void read_optimizers(LoadContext& load) {
  const Literal::Table& entries = entries_of(load.document.find("optimizer"));
  // A schedule may count the updates of an optimizer below it.
  for (const Literal::Entry& entry : entries)
    load.graph.optimizers.push_back({.name = entry.key, .where = entry.key_where});
  for (std::size_t i = 0; i < entries.size(); ++i) {
    const Literal::Entry& entry = entries[i];
    check_name(entry.key, entry.key_where, "an optimizer", {}, load.report);
    if (!expect_table(entry.value, "the optimizer " + in_quotes(entry.key), load.report)) continue;
    const Place place{load, load.params, {"optimizer", entry.key}, entry.key_where};
    read_typed(entry.value, load.catalog.optimizers, {"type"}, place, load.graph.optimizers[i]);
  }
}

void read_init_models(const Literal& models, LoadContext& load) {
  const auto add = [&](const Literal& ours, const Literal& theirs) {
    if (!checked_value(theirs, {"a model's name", OptionKind::text}, load.report)) return;
    const auto& name = ours.as<std::string>();
    if (index_of(load.graph.models, name) < 0)
      load.report.unknown(ours.where, "model", name, names_of(load.graph.models));
    check_name(theirs.as<std::string>(), theirs.where, "a model", {}, load.report);
    load.graph.init.models.emplace_back(name, theirs.as<std::string>());
  };
  if (models.is<Literal::Table>()) {
    for (const Literal::Entry& entry : entries_of(&models))
      add(located(entry.key, entry.key_where), entry.value);
  } else if (!models.is<Literal::None>()) {
    for (const Literal& name : one_or_many(models)) add(name, name);
  }
}

void read_init(LoadContext& load) {
  const Literal* written = load.document.find("init");
  const Literal table = written != nullptr ? *written : Literal();
  const Place place{load, load.params, {"init"}, table.where};
  check_keys(table, {"from", "models", "partial", "required", "untrained"}, "key of [init] named",
             load.report);
  GraphInit& init = load.graph.init;
  init.from = text_or_empty(read_option(table, {"from", OptionKind::path}, place));
  if (table.find("from") == nullptr) {
    const auto param = load.params.value_of("init");
    if (param && !param->is<Literal::None>())
      init.from = text_or_empty(checked_value(*param, {"init", OptionKind::path}, load.report));
  }
  const auto read_flag = [&](const char* key) {
    return read_option(table, {key, OptionKind::flag, "", false}, place).value_or(false).as<bool>();
  };
  init.partial = read_flag("partial");
  init.untrained = read_flag("untrained");
  const auto required = read_option(table, {"required", OptionKind::flag, "", false}, place);
  if (required && required->as<bool>() && init.from.empty()) load.missing_init = required->where;
  if (const auto models = place.read(table, "models")) read_init_models(*models, load);
}

}  // namespace

void read_params(LoadContext& load) {
  std::vector<ParamSpec> specs;
  for (const Literal::Entry& entry : entries_of(load.document.find("params"))) {
    check_name(entry.key, entry.key_where, "a param", {}, load.report);
    specs.push_back(read_param_spec(entry, load.report));
    load.params.declare(specs.back());
  }
  load.params.declare_defines(load.document.find("define"));
  for (const ParamSpec& spec : specs) {
    const Literal value = load.params.value_of(spec.name).value_or(Literal());
    load.graph.params.push_back(
        {spec.name, spec.help, value, spec.type, spec.choices, spec.optional});
    if (!value.is<Literal::None>() && value.str() != load.params.as_written(spec.name).str()) {
      slot_at(load.resolved, {"params", spec.name, "default"}) = escaped(value);
    }
  }
  // Whether a param needs a value depends on who reads it.
  load.report.tally.unset.clear();
  const auto seed = load.params.value_of("seed");
  const OptionSpec seed_spec{"seed", OptionKind::integer, "", {}, at_least(0)};
  if (const auto checked = seed ? checked_value(*seed, seed_spec, load.report) : std::nullopt) {
    load.graph.seed = static_cast<std::uint64_t>(checked->as<std::int64_t>());
  }
}

void read_declarations(LoadContext& load) {
  read_state(load);
  for (const Literal::Entry& entry : entries_of(load.document.find("model"))) {
    load.graph.models.push_back(read_model(entry, load));
  }
  read_optimizers(load);
  read_init(load);
}

}  // namespace flowrun
