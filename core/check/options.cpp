#include "core/check/options.h"

#include <fmt/format.h>

#include <algorithm>

#include "core/check/layers.h"
#include "core/check/schedule.h"
#include "core/check/values.h"
#include "core/read/arguments.h"
#include "core/read/lookup.h"
#include "core/text.h"

namespace flowrun {
namespace {

/// Null if there is no such model, which is reported, or if the model is itself at fault.
const GraphModel* named_model(const std::string& name, const Location& where,
                              const LoadContext& load) {
  const int index = index_of(load.graph.models, name);
  if (index < 0) {
    load.report.unknown(where, "model", name, names_of(load.graph.models));
    return nullptr;
  }
  const GraphModel& model = load.graph.models[static_cast<std::size_t>(index)];
  if (model.spec == nullptr) load.report.follow_up();
  return model.spec != nullptr ? &model : nullptr;
}

void check_method(const Literal& value, const LoadContext& load) {
  const auto& method = value.as<std::string>();
  const GraphModel* model = named_model(model_of(method), value.where, load);
  if (model == nullptr || find_method(load.graph, method) != nullptr) return;
  load.report.unknown(value.where, fmt::format("method of {} named", model->name),
                      method.substr(method.find('.') + 1), names_of(model->spec->methods));
}

void check_model_list(const Literal& list, const OptionSpec& spec, const LoadContext& load) {
  std::vector<std::string> seen;
  for (const Literal& name : list.as<Literal::List>()) {
    if (holds(seen, name.as<std::string>())) {
      load.report.error(name.where, fmt::format("{} lists {} twice", spec.name, name.brief()),
                        "list it once");
    }
    seen.push_back(name.as<std::string>());
    named_model(seen.back(), name.where, load);
  }
  if (seen.empty() && spec.default_value.is<Literal::None>() && !spec.optional) {
    load.report.error(list.where, spec.name + " is empty",
                      "list some of: " + listed(names_of(load.graph.models)));
  }
}

void check_model_map(const Literal& map, const LoadContext& load) {
  for (const Literal::Entry& entry : entries_of(&map)) {
    const GraphModel* from = named_model(entry.key, entry.key_where, load);
    const GraphModel* to = named_model(entry.value.as<std::string>(), entry.value.where, load);
    if (from == nullptr || to == nullptr || from->spec == to->spec) continue;
    load.report.error(entry.value.where,
                      fmt::format("'{}' has the type {}, so it cannot stand in for '{}' of type {}",
                                  to->name, to->spec->type, from->name, from->spec->type),
                      fmt::format("name a model with copy_of = \"{}\"", from->name));
  }
}

/// Where the innermost written part of a path such as "layers.3.kernel" stands.
Location place_of_part(const Literal& value, std::string_view path, const Location& outer) {
  const std::string key(path.substr(0, path.find('.')));
  const Literal* part = value.find(key);
  if (value.is<Literal::List>()) {
    const auto& elements = value.as<Literal::List>();
    for (std::size_t i = 0; i < elements.size(); ++i) {
      if (std::to_string(i) == key) part = &elements[i];
    }
  }
  if (part == nullptr || !part->where.source) return outer;
  if (key.size() == path.size()) return part->where;
  return place_of_part(*part, path.substr(key.size() + 1), part->where);
}

/// Whether the models, optimizer, layers or flow that the option names exist.
bool check_references(const Literal& value, const OptionSpec& spec, const LoadContext& load) {
  const int mistakes = load.report.tally.mistakes;
  if (spec.kind == OptionKind::model || spec.kind == OptionKind::written_model) {
    named_model(value.as<std::string>(), value.where, load);
  } else if (spec.kind == OptionKind::method) {
    check_method(value, load);
  } else if (spec.kind == OptionKind::models) {
    check_model_list(value, spec, load);
  } else if (spec.kind == OptionKind::model_map) {
    check_model_map(value, load);
  } else if (spec.kind == OptionKind::layers) {
    read_layers(value, load.catalog,
                [&](const std::string& part, const std::string& message, const std::string& fix) {
                  load.report.error(place_of_part(value, part, value.where), message, fix);
                });
  } else if (spec.kind == OptionKind::flow) {
    if (load.flow(value) == nullptr) load.report.follow_up();
  } else if (spec.kind == OptionKind::optimizer &&
             index_of(load.graph.optimizers, value.as<std::string>()) < 0) {
    load.report.unknown(value.where, "optimizer", value.as<std::string>(),
                        names_of(load.graph.optimizers));
  }
  return load.report.tally.mistakes == mistakes;
}

Literal pinned_paths(const Literal& value, const OptionSpec& spec, const Place& place) {
  Literal absolute = spec.kind == OptionKind::file ? located(find_named_file(value), value.where)
                                                   : absolute_paths(value);
  if (absolute.str() != value.str())
    slot(slot_at(place.load.resolved, place.path), spec.name) = escaped(absolute);
  return absolute;
}

/// The table as this release would have it written.
Literal without_former_options(Literal table, const std::string& type, const Place& place) {
  for (const FormerOption& former : place.load.catalog.former_options) {
    const Literal* written = former.type == type ? table.find(former.key) : nullptr;
    if (written == nullptr) continue;
    if (!former.new_key.empty()) {
      const Literal value = *written;
      slot(table, former.new_key) = value;
    } else if (place.read(table, former.key).value_or(Literal()).str() != former.only_value) {
      continue;
    }
    erase_key(table, former.key);
  }
  return table;
}

void report_missing_option(const OptionSpec& spec, const OptionOwner& owner, const Literal& table,
                           const Place& place) {
  const Literal* raw = table.find(spec.name);
  const std::vector<GraphParam>& params = place.load.graph.params;
  const auto param = std::ranges::find_if(params, [&](const GraphParam& one) {
    return raw != nullptr && raw->str() == Literal("${" + one.name + "}").str();
  });
  if (param != params.end()) {
    // A param that other flows do without is missed only when this one runs.
    place.load.report.follow_up();
    place.load.report.tally.unset.push_back({param->name, param->help, raw->where});
  } else if (raw != nullptr) {
    place.load.report.error(
        raw->where,
        fmt::format("{} needs '{}', but {} has no value", owner.type, spec.name, raw->brief()),
        "give that param a value, as name=... on the command line");
  } else {
    place.load.report.error(place.where,
                            fmt::format("{} needs the option '{}'", owner.type, spec.name),
                            fmt::format("add {} = ... ({})", spec.name, spec.help));
  }
}

}  // namespace

std::optional<Literal> read_option(const Literal& table, const OptionSpec& spec,
                                   const Place& place) {
  const bool is_schedule = spec.kind == OptionKind::schedule;
  std::optional<Literal> value =
      place.read(table, spec.name, is_schedule ? Splice::expression : Splice::plain);
  if (!value) return value;
  const bool written = !value->is<Literal::None>();
  if (!written) value = located(spec.default_value, place.where);
  if (value->is<Literal::None>()) return value;
  value = checked_value(*value, spec, place.load.report);
  if (!value || !check_references(*value, spec, place.load)) return std::nullopt;
  const bool holds_paths = spec.kind == OptionKind::path || spec.kind == OptionKind::file ||
                           spec.kind == OptionKind::paths;
  return holds_paths && written ? pinned_paths(*value, spec, place) : value;
}

Options read_options(const Literal& given, const OptionOwner& owner, const Place& place) {
  const Literal table = without_former_options(given, owner.type, place);
  std::vector<std::string> allowed = names_of(owner.options);
  allowed.insert(allowed.end(), owner.other_keys.begin(), owner.other_keys.end());
  const auto meant =
      check_keys(table, allowed, fmt::format("option of {} named", owner.type), place.load.report);
  Options options;
  for (const OptionSpec& spec : owner.options) {
    std::optional<Literal> value = read_option(table, spec, place);
    if (!value) continue;
    if (value->is<Literal::None>()) {
      if (spec.optional || holds(meant, spec.name)) continue;
      if (!owner.switched_off) report_missing_option(spec, owner, table, place);
    } else if (spec.kind != OptionKind::schedule) {
      slot(options.values, spec.name) = std::move(*value);
    } else if (auto schedule = lower_schedule(*value, spec, place)) {
      slot(options.values, spec.name) = std::move(schedule->written);
      options.expressions[spec.name] = std::move(schedule->expr);
    }
  }
  return options;
}

void run_own_check(const OptionCheck& check, const Options& options,
                   const std::vector<std::string>& wires, const Place& place) {
  if (!check) return;
  try {
    check(options, wires,
          [&](const std::string& option, const std::string& message, const std::string& fix) {
            place.load.report.error(place_of_part(options.values, option, place.where), message,
                                    fix);
          });
  } catch (const InputError& error) {
    place.load.report.error(place.where, error.what());
  }
}

std::optional<std::string> read_type(const Literal& table, std::string_view kind,
                                     const std::vector<std::string>& known,
                                     const std::vector<std::string>& siblings, const Place& place) {
  Report& report = place.load.report;
  const auto type = read_option(table, {"type", OptionKind::text}, place);
  if (!type) return std::nullopt;
  if (type->is<std::string>()) {
    if (holds(known, type->as<std::string>())) return type->as<std::string>();
    const auto& former = place.load.catalog.former_types;
    if (const auto now = former.find(type->as<std::string>());
        now != former.end() && holds(known, now->second))
      return now->second;
    if (place.load.graph.lacks_plugins || report.excused.contains(type->as<std::string>())) {
      report.follow_up();
    } else {
      report.error(type->where,
                   fmt::format("there is no {} type {}", kind, in_quotes(type->as<std::string>())),
                   type_suggestion(type->as<std::string>(), known));
    }
    return std::nullopt;
  }
  const std::string name = place.path.back().substr(place.path.back().rfind('/') + 1);
  std::vector<std::string> others = siblings;
  std::erase(others, name);
  const std::string guess = closest(name, others);
  report.error(place.where, fmt::format("the {} {} has no type", kind, in_quotes(name)),
               guess.empty()
                   ? fmt::format("add type = \"...\" if it is a new {}; the others are: {}", kind,
                                 listed(others))
                   : fmt::format("did you mean '{}'? A new {} needs type = \"...\"", guess, kind));
  return std::nullopt;
}

std::string model_of(const std::string& method) { return method.substr(0, method.find('.')); }

const GraphModel* find_model(const Graph& graph, const std::string& method) {
  const int index = index_of(graph.models, model_of(method));
  return index < 0 ? nullptr : &graph.models[static_cast<std::size_t>(index)];
}

const MethodSpec* find_method(const Graph& graph, const std::string& method) {
  const GraphModel* model = find_model(graph, method);
  const ModelSpec* spec = model != nullptr ? model->spec : nullptr;
  if (spec == nullptr || spec->methods.empty()) return nullptr;
  const std::size_t dot = method.find('.');
  const int index =
      dot == std::string::npos || spec->open ? 0 : index_of(spec->methods, method.substr(dot + 1));
  return index < 0 ? nullptr : &spec->methods[static_cast<std::size_t>(index)];
}

std::vector<std::string> options_of_kind(const GraphNode& node, OptionKind kind) {
  std::vector<std::string> names;
  for (const OptionSpec& option : node.spec->options) {
    if (option.kind == kind && node.options.has(option.name))
      names.push_back(node.options.text(option.name));
  }
  return names;
}

}  // namespace flowrun
