#include "core/read/merge.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "core/expand/defines.h"
#include "core/read/table.h"
#include "core/read/words.h"

namespace flowrun {
namespace {

/// Carries out the entry's `remove = true`, if it has one.
bool removed(Literal& base, const Literal::Entry& entry, Report& report) {
  const Literal* remove = entry.value.find("remove");
  if (remove == nullptr) return false;
  if (!remove->is<bool>()) {
    report.error(remove->where, "remove must be true or false, not " + remove->brief(),
                 "to switch a node off by a param, write when = \"${param}\"");
  }
  if (!remove->is<bool>() || !remove->as<bool>()) return false;
  if (base.find(entry.key) == nullptr) {
    report.unknown(entry.key_where, "earlier entry to remove named", entry.key, keys_of(&base));
  }
  erase_key(base, entry.key);
  return true;
}

/// A preset is applied later, so the `remove` keys in it must survive.
void merge_verbatim(Literal& base, const Literal& change) {
  if (!base.is<Literal::Table>() || !change.is<Literal::Table>()) {
    base = change;
    return;
  }
  for (const Literal::Entry& entry : entries_of(&change)) {
    merge_verbatim(slot(base, entry.key, entry.key_where), entry.value);
  }
}

void merge_presets(Literal& presets, const Literal& change, Report& report) {
  for (const Literal::Entry& entry : entries_of(&change)) {
    if (removed(presets, entry, report)) continue;
    merge_verbatim(slot(presets, entry.key, entry.key_where), entry.value);
  }
}

void merge_params(Literal& params, const Literal& change, Report& report) {
  for (const Literal::Entry& entry : entries_of(&change)) {
    if (removed(params, entry, report)) continue;
    Literal& param = slot(params, entry.key, entry.key_where);
    const Literal declaration = as_declaration(entry.value);
    // What the parent says about a missing value is untrue once the child gives one.
    if (declaration.find("default") != nullptr) erase_key(param, "if_unset");
    merge_value(param, declaration, report);
  }
}

/// A define replaces the one of its name, whatever either calls its arguments.
void merge_defines(Literal& defines, const Literal& change, Report& report) {
  if (!defines.is<Literal::Table>()) defines = located(Literal::Table{}, change.where);
  std::set<std::string> names;
  for (const Literal::Entry& entry : entries_of(&change)) names.insert(name_of_define(entry.key));
  std::erase_if(defines.as<Literal::Table>(), [&](const Literal::Entry& old) {
    return names.contains(name_of_define(old.key)) && change.find(old.key) == nullptr;
  });
  merge_value(defines, change, report);
}

/// A string in a node's place is an `expr` node, which replaces all of an earlier node.
void merge_nodes(Literal& nodes, const Literal& change, Report& report) {
  merge_value(nodes, change, report);
  for (const Literal::Entry& entry : entries_of(&change)) {
    // These are a flow's own keys in the wrong table, and a patch is read where it applies.
    if (!entry.value.is<std::string>() || entry.key.find('/') != std::string::npos ||
        holds({"help", "steps", "until", "inputs", "outputs", "builds_on"}, entry.key))
      continue;
    slot(nodes, entry.key) = expr_node(entry.value);
  }
}

void move_after(Literal::Table& nodes, const std::string& name, const std::string& anchor) {
  const auto node = std::ranges::find(nodes, name, &Literal::Entry::key);
  const auto place = std::ranges::find(nodes, anchor, &Literal::Entry::key) + 1;
  if (node < place) {
    std::rotate(node, node + 1, place);
  } else {
    std::rotate(place, node, node + 1);
  }
}

void place_nodes(Literal& nodes, const Literal& change, Report& report) {
  // Nodes that name the same anchor keep the order they were written in.
  std::map<std::string, std::string> last_after;
  for (const Literal::Entry& entry : entries_of(&change)) {
    const Literal* after = entry.value.find("after");
    if (after == nullptr || nodes.find(entry.key) == nullptr) continue;
    erase_key(slot(nodes, entry.key), "after");
    const std::string anchor = after->is<std::string>() ? after->as<std::string>() : after->str();
    if (anchor == entry.key || nodes.find(anchor) == nullptr) {
      std::vector<std::string> others = keys_of(&nodes);
      std::erase(others, entry.key);
      report.unknown(after->where, "other node", anchor, others);
      report.excused.insert(entry.key);
      continue;
    }
    const std::string previous = last_after.try_emplace(anchor, anchor).first->second;
    move_after(nodes.as<Literal::Table>(), entry.key, previous);
    for (auto& last : last_after) {
      if (last.second == previous) last.second = entry.key;
    }
  }
}

/// A flow or subgraph that is removed takes its nodes with it.
void drop_removed_sections(Literal& document, const Literal& layer) {
  for (const std::string kind : {"flow", "subgraph"}) {
    for (const std::string& name : keys_of(layer.find(kind))) {
      const bool gone = find_entry(document.find(kind), name) == nullptr;
      if (gone && !holds(top_level_keys, name)) erase_key(document, name);
    }
  }
}

/// A model that gets another type leaves the old type's options behind, also those in presets.
/// What the command line said before it named the type stays.
void drop_options_of_replaced_types(Literal& document, const Literal& models) {
  for (const Literal::Entry& model : entries_of(&models)) {
    const Literal::Entry* old = find_entry(document.find("model"), model.key);
    const Literal* old_type = old != nullptr ? old->value.find("type") : nullptr;
    const Literal* new_type = model.value.find("type");
    if (old_type == nullptr || new_type == nullptr || old_type->str() == new_type->str()) continue;
    std::erase_if(slot_at(document, {"model", model.key}).as<Literal::Table>(),
                  [&](const Literal::Entry& option) {
                    return !on_command_line(option.key_where) &&
                           model.value.find(option.key) == nullptr;
                  });
    for (const std::string& preset : keys_of(document.find("preset"))) {
      if (find_entry(document.find("preset")->find(preset)->find("model"), model.key) != nullptr)
        erase_key(slot_at(document, {"preset", preset, "model"}), model.key);
    }
  }
}

}  // namespace

Literal expr_node(const Literal& text) {
  return located(
      Literal::Table{{"type", located("expr", text.where), text.where}, {"in", text, text.where}},
      text.where);
}

void merge_value(Literal& base, const Literal& change, Report& report) {
  if (!change.is<Literal::Table>()) {
    base = change;
    return;
  }
  if (!base.is<Literal::Table>()) base = located(Literal::Table{}, change.where);
  for (const Literal::Entry& entry : entries_of(&change)) {
    if (entry.key == "remove" || removed(base, entry, report)) continue;
    merge_value(slot(base, entry.key, entry.key_where), entry.value, report);
  }
}

void merge_layer(Literal& document, const Literal& layer, Report& report) {
  if (const Literal* models = layer.find("model"))
    drop_options_of_replaced_types(document, *models);
  for (const Literal::Entry& entry : entries_of(&layer)) {
    if (removed(document, entry, report)) continue;
    Literal& section = slot(document, entry.key, entry.key_where);
    const bool is_table = entry.value.is<Literal::Table>();
    if (is_table && entry.key == "params") {
      merge_params(section, entry.value, report);
    } else if (is_table && entry.key == "preset") {
      merge_presets(section, entry.value, report);
    } else if (is_table && entry.key == "define") {
      merge_defines(section, entry.value, report);
    } else if (holds(top_level_keys, entry.key)) {
      merge_value(section, entry.value, report);
    } else {
      merge_nodes(section, entry.value, report);
      place_nodes(section, entry.value, report);
    }
  }
  drop_removed_sections(document, layer);
}

}  // namespace flowrun
