#include "runtime/key_changes.h"

#include <algorithm>

#include "core/expr/host.h"
#include "core/read/table.h"
#include "core/read/words.h"
#include "runtime/registry.h"
#include "runtime/store/settings.h"

namespace flowrun {
namespace {

bool is_or_lies_below(const std::string& key, const std::string& above) {
  return key.starts_with(above) &&
         (key.size() == above.size() || key[above.size()] == '.' || key[above.size()] == '/');
}

/// For each thing of the type, its `type` setting with only the prefix left as the key.
std::vector<Setting> owners_of_type(const std::vector<Setting>& stored, const std::string& type) {
  constexpr std::string_view own_key = "type";
  if (type.empty()) return {Setting{}};
  std::vector<Setting> owners;
  for (const Setting& setting : stored) {
    if (!setting.key.ends_with(".type") || setting.value != Literal(type).str()) continue;
    owners.push_back(setting);
    owners.back().key.resize(setting.key.size() - own_key.size());
  }
  return owners;
}

void apply_key_change(const KeyChange& change, const Setting& owner, int format,
                      std::vector<Setting>& stored) {
  using enum KeyChange::Kind;
  const std::string key = owner.key + change.key;
  const auto is_meant = [&](const Setting& one) { return is_or_lies_below(one.key, key); };
  const bool has_key = std::ranges::any_of(stored, is_meant);
  if (change.kind == retired) {
    std::erase_if(stored, [&](const Setting& one) {
      return is_meant(one) && (change.other.empty() || one.value == change.other);
    });
  } else if (change.kind == renamed && change.key.empty()) {
    std::ranges::find(stored, key + "type", &Setting::key)->value = Literal(change.other).str();
  } else if (change.kind == renamed) {
    for (Setting& setting : stored) {
      if (is_meant(setting)) setting.key.replace(0, key.size(), owner.key + change.other);
    }
  } else if (change.kind == kept || change.kind == added) {
    if (!has_key && format == 1) stored.push_back({key, change.other, owner.harmless});
  } else if (const Setting* from = find_setting(stored, change.other);
             from != nullptr && !has_key && format == 1) {
    stored.push_back({key, from->value, /*harmless=*/true});
  }
}

void keep_option(GraphNode& node, const OptionSpec& option, const Setting& stored,
                 bool overrules_graph, Graph& graph) {
  const Literal* now = node.options.values.find(option.name);
  if (now != nullptr && (on_command_line(now->where) ||
                         (!overrules_graph && !host::equal(*now, option.default_value))))
    return;
  slot(node.options.values, option.name) = value_of(stored);
  for (std::vector<Setting>* settings : {&graph.settings, &graph.settings_at_stored_length}) {
    const auto listed = std::ranges::find(*settings, stored.key, &Setting::key);
    if (listed != settings->end()) {
      listed->value = stored.value;
    } else {
      settings->push_back(stored);
    }
  }
}

}  // namespace

std::vector<KeyChange>& key_changes() {
  static std::vector<KeyChange> changes;
  return changes;
}

RegisterKeyChanges::RegisterKeyChanges(std::vector<KeyChange> (*list)()) noexcept {
  std::vector<FormerOption>& former = Registry::instance().catalog.former_options;
  for (const KeyChange& change : list()) {
    const auto& [kind, type, key, other] = key_changes().emplace_back(change);
    if (kind == KeyChange::Kind::retired)
      former.push_back({.type = type, .key = key, .only_value = other});
    if (kind == KeyChange::Kind::renamed && key.empty())
      Registry::instance().catalog.former_types[type] = other;
    else if (kind == KeyChange::Kind::renamed)
      former.push_back({.type = type, .key = key, .new_key = other});
  }
}

void upgrade_settings(std::vector<Setting>& stored, int format,
                      const std::vector<KeyChange>& changes) {
  for (const KeyChange& change : changes) {
    for (const Setting& owner : owners_of_type(stored, change.type))
      apply_key_change(change, owner, format, stored);
  }
}

void keep_stored_options(Graph& graph, const std::vector<Setting>& stored,
                         const std::vector<KeyChange>& changes) {
  for (const KeyChange& change : changes) {
    const bool is_added = change.kind == KeyChange::Kind::added;
    if (change.kind != KeyChange::Kind::kept && !is_added) continue;
    for (GraphFlow& flow : graph.flows) {
      for (GraphNode& node : flow.nodes) {
        if (node.spec->type != change.type) continue;
        const int option = index_of(node.spec->options, change.key);
        const Setting* was = find_setting(stored, flow.name + "." + node.name + "." + change.key);
        if (option >= 0 && was != nullptr &&
            host::equal(value_of(*was), value_of({.value = change.other})))
          keep_option(node, node.spec->options[option], *was, is_added, graph);
      }
    }
  }
}

}  // namespace flowrun
