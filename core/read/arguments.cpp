#include "core/read/arguments.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "core/expand/template.h"
#include "core/limits.h"
#include "core/read/merge.h"
#include "core/read/table.h"
#include "core/read/toml.h"
#include "core/read/words.h"
#include "core/text.h"

namespace flowrun {
namespace {

struct Argument {
  std::vector<std::string> path;
  std::string text;
  Location key_where;
  Location value_where;
};

std::vector<std::string> split_key_path(std::string key) {
  std::erase(key, '"');
  std::vector<std::string> path(1);
  for (const char c : key) {
    if (c == '.') {
      path.emplace_back();
    } else {
      path.back() += c;
    }
  }
  if (path.size() > 1 && path[0] == "params") path.erase(path.begin());
  return path;
}

std::optional<Argument> split_argument(const std::string& text, Report& report) {
  const auto source = std::make_shared<SourceText>(SourceText{command_line, text});
  const Location start{source, 1, 1};
  const std::size_t equals = text.find('=');
  const std::vector<std::string> path = split_key_path(text.substr(0, equals));
  if (equals == std::string::npos || holds(path, "") || path.size() > limits::key_depth) {
    report.error(start, "cannot read the argument " + in_quotes(text),
                 "write name=value or flow.node.key=value, without spaces around the =");
    return std::nullopt;
  }
  const int column = static_cast<int>(count_characters(text.substr(0, equals))) + 2;
  return Argument{path, text.substr(equals + 1), start, {source, 1, column}};
}

std::string declared_type(const Literal& declaration) {
  const Literal* type = declaration.find("type");
  return type != nullptr && type->is<std::string>() ? type->as<std::string>() : "";
}

/// A param without a declared type takes after its default: a flag stays a flag, a list a list,
/// and a number is written the same way where that loses nothing.
void take_after_default(Literal& declaration, Literal& value) {
  const Literal* old = declaration.find("default");
  if (old == nullptr || declaration.find("type") != nullptr) return;
  if (old->is<double>() && value.is_number()) {
    value.data = value.number();
  } else if (old->is<std::int64_t>() && value.is<double>()) {
    const double number = value.number();
    if (number == std::floor(number) && std::abs(number) < 0x1p63)
      value.data = static_cast<std::int64_t>(number);
  } else if (old->is<bool>() || old->is<Literal::List>()) {
    const Literal type = old->is<bool>() ? "flag" : "list";
    slot(declaration, "type") = type;
  }
}

class Overrider {
 public:
  Overrider(Literal& document, Report& report) : document_(document), report_(report) {}

  [[nodiscard]] bool is_param(const std::string& name) const {
    return find_entry(document_.find("params"), name) != nullptr;
  }

  /// Whether a dotted key that starts with `name` leads into the graph, and not into a param.
  [[nodiscard]] bool is_section(const std::string& name) const {
    return holds({"model", "optimizer", "state", "init", "flow", "subgraph"}, name) ||
           (name == "define" && !is_param(name)) ||
           find_entry(document_.find("flow"), name) != nullptr ||
           find_entry(document_.find("subgraph"), name) != nullptr;
  }

  /// Reports a key that is neither a param nor the start of a path.
  bool check_key(const std::string& name, bool dotted, const Location& where) {
    if (is_param(name) || (dotted && is_section(name))) return true;
    std::vector<std::string> known = keys_of(dotted ? &document_ : document_.find("params"));
    std::erase_if(known, [&](const std::string& key) { return dotted && !is_section(key); });
    report_.unknown(where, dotted ? "flow, subgraph or table" : "param", name, known);
    if (!dotted) report_.excused.insert(closest(name, known));
    return false;
  }

  void apply_preset(const Literal& preset) {
    for (const Literal::Entry& entry : entries_of(&preset)) {
      if (entry.value.is<Literal::Table>() && is_section(entry.key)) {
        change_section(entry);
      } else if (is_param(entry.key)) {
        Literal value = entry.value;
        take_after_default(declaration(entry.key), value);
        merge_value(slot(declaration(entry.key), "default"), value, report_);
      }
    }
  }

  void apply_argument(const Argument& argument) {
    const std::vector<std::string>& path = argument.path;
    if (!check_key(path[0], path.size() > 1, argument.key_where)) return;
    // Most likely a shell variable that is not set, and the run would start from nothing.
    if (argument.text.empty() && path[0] == "init") {
      report_.error(argument.value_where, "init is empty",
                    "name the weights to start from, or leave it out to start afresh");
      return;
    }
    if (path.size() == 1) {
      Literal value = param_value(argument);
      take_after_default(declaration(path[0]), value);
      slot(declaration(path[0]), "default") = value;
      return;
    }
    Literal change;
    const Literal value = parsed(argument);
    slot_at(change, {path.begin() + 1, path.end()}, argument.key_where) = value;
    if (!is_section(path[0])) {
      merge_value(slot(declaration(path[0]), "default"), change, report_);
      return;
    }
    // A whole table replaces the old one; a dotted key is the way to change a part.
    const bool replaces = value.is<Literal::Table>() && value.find("remove") == nullptr;
    if (replaces) slot_at(document_, path, argument.key_where) = {};
    change_section({path[0], change, argument.key_where});
  }

 private:
  Literal& declaration(const std::string& name) { return slot(slot(document_, "params"), name); }

  Literal parsed(const Argument& argument) {
    return parse_toml_value(argument.text, argument.value_where, report_)
        .value_or(located(argument.text, argument.value_where));
  }

  Literal param_value(const Argument& argument) {
    const std::string type = declared_type(declaration(argument.path[0]));
    if (type != "path" && type != "text") return parsed(argument);
    if (type == "path" && argument.text.starts_with('[')) return escaped(parsed(argument));
    return escaped(located(argument.text, argument.value_where));
  }

  void change_section(const Literal::Entry& change) {
    const Literal* state = document_.find("state");
    for (const Literal::Entry& entry :
         entries_of(change.key == "state" ? &change.value : nullptr)) {
      if (find_entry(state, entry.key) == nullptr)
        report_.unknown(entry.key_where, "state", entry.key, keys_of(state));
    }
    merge_layer(document_, Literal::Table{change}, report_);
  }

  Literal& document_;
  Report& report_;
};

/// The text under `key`, or nothing.
std::string text_under(const Literal& table, const std::string& key, Report& report) {
  const Literal* value = table.find(key);
  if (value == nullptr) return {};
  if (value->is<std::string>()) return value->as<std::string>();
  report.error(value->where, fmt::format("{} must be text, not {}", key, value->brief()),
               "put it in quotes");
  return {};
}

bool excepts_flow(const Literal& if_unset, const std::string& flow, const Literal& document,
                  Report& report) {
  const Literal* except = if_unset.find("except");
  if (except == nullptr) return false;
  std::vector<std::string> names;
  for (const Literal& name : one_or_many(*except)) {
    names.push_back(name.is<std::string>() ? name.as<std::string>() : name.str());
    // A graph that extends this one may have removed the flow, but not mistyped it.
    const std::vector<std::string> flows = keys_of(document.find("flow"));
    if (!holds(flows, names.back()) && !closest(names.back(), flows).empty())
      report.unknown(name.where, "flow", names.back(), flows);
  }
  return holds(names, flow);
}

/// Acts on each `if_unset` whose param is not `given`, and takes all of them out of the document.
/// A `flow` that has no use for the param still gets the preset, which names the run that it takes
/// its weights from, unless `init` names those.
void apply_fallbacks(Literal& document, const std::string& flow,
                     const std::vector<std::string>& given, Graph& graph, Report& report) {
  for (Literal::Entry& param : slot(document, "params").as<Literal::Table>()) {
    const Literal* if_unset = param.value.find("if_unset");
    if (if_unset == nullptr || !expect_table(*if_unset, "if_unset", report)) continue;
    check_keys(*if_unset, {"preset", "say", "except"}, "key of if_unset named", report);
    const std::string say = text_under(*if_unset, "say", report);
    const std::string preset = text_under(*if_unset, "preset", report);
    const bool exists = holds(graph.presets, preset);
    if (!preset.empty() && !exists)
      report.unknown(if_unset->find("preset")->where, "preset", preset, graph.presets);
    const bool excepted = excepts_flow(*if_unset, flow, document, report);
    erase_key(param.value, "if_unset");
    if (excepted || holds(given, param.key)) continue;
    const Literal* nodes = flow == "train" ? nullptr : document.find(flow);
    const bool is_read = nodes == nullptr || mentions_param(*nodes, param.key, document);
    if (!is_read && holds(given, "init")) continue;
    if (is_read) graph.fallback_params.push_back(param.key);
    if (is_read && !say.empty()) graph.notices.push_back(say);
    if (!exists || !graph.preset.empty()) continue;
    graph.preset = preset;
    graph.notices.push_back(
        fmt::format("Using the preset '{}'; --preset chooses another.", preset));
  }
}

GraphPreset check_preset(const Literal::Entry& preset, Overrider& overrider, Report& report) {
  if (preset.key.find('/') != std::string::npos) {
    report.error(preset.key_where, in_quotes(preset.key) + " cannot name a preset",
                 "leave out the slash");
  }
  expect_table(preset.value, "the preset " + in_quotes(preset.key), report);
  GraphPreset details{.name = preset.key};
  for (const Literal::Entry& entry : entries_of(&preset.value)) {
    if (entry.key == "help" && !overrider.is_param(entry.key)) {
      details.help = text_under(preset.value, entry.key, report);
      continue;
    }
    overrider.check_key(entry.key, entry.value.is<Literal::Table>(), entry.key_where);
    if (!entry.value.is<Literal::Table>() || !overrider.is_section(entry.key)) {
      details.keys.push_back(entry.key);
      continue;
    }
    for (const std::string& part : keys_of(&entry.value))
      details.keys.push_back(entry.key + "." + part);
  }
  return details;
}

}  // namespace

void apply_arguments(const LoadRequest& request, Literal& document, Graph& graph, Report& report) {
  const Literal presets = slot(document, "preset");
  erase_key(document, "preset");
  Overrider overrider(document, report);
  if (!presets.is<Literal::None>()) expect_table(presets, "preset", report);
  for (const Literal::Entry& preset : entries_of(&presets)) {
    graph.presets.push_back(preset.key);
    graph.preset_details.push_back(check_preset(preset, overrider, report));
  }
  graph.preset = request.preset;
  if (!graph.preset.empty() && !holds(graph.presets, graph.preset)) {
    report.unknown(document.where, "preset", graph.preset, graph.presets);
  }
  std::vector<Argument> arguments;
  std::vector<std::string> given = keys_of(presets.find(graph.preset));
  std::vector<std::string> texts = request.overrides;
  texts.insert(texts.end(), request.implied.begin(), request.implied.end());
  for (const std::string& text : texts) {
    if (auto argument = split_argument(text, report)) {
      if (argument->path.size() == 1 || !overrider.is_section(argument->path[0]))
        given.push_back(argument->path[0]);
      arguments.push_back(std::move(*argument));
    }
  }
  if (!request.implies_preset) given = keys_of(document.find("params"));
  apply_fallbacks(document, request.flow, given, graph, report);
  if (const Literal* preset = presets.find(graph.preset)) overrider.apply_preset(*preset);
  for (const Argument& argument : arguments) overrider.apply_argument(argument);
  for (const Literal::Entry& param : entries_of(&request.param_defaults)) {
    if (overrider.is_param(param.key))
      slot_at(document, {"params", param.key, "default"}) = located(param.value, document.where);
  }
}

Literal escaped(Literal value) {
  if (value.is<std::string>()) {
    auto& text = value.as<std::string>();
    for (std::size_t at = text.find("${"); at != std::string::npos; at = text.find("${", at + 3)) {
      text.insert(at, 1, '$');
    }
  } else if (value.is<Literal::List>()) {
    for (Literal& element : value.as<Literal::List>()) element = escaped(std::move(element));
  } else if (value.is<Literal::Table>()) {
    for (Literal::Entry& entry : value.as<Literal::Table>())
      entry.value = escaped(std::move(entry.value));
  }
  return value;
}

std::string key_of_argument(const std::string& argument) {
  return argument.substr(0, argument.find('='));
}

void put_below(LoadRequest& request, const std::string& preset,
               const std::vector<std::string>& arguments) {
  request.overrides.insert(request.overrides.begin(), arguments.begin(), arguments.end());
  if (request.preset.empty()) request.preset = preset;
  request.implies_preset = false;
}

}  // namespace flowrun
