#include "runtime/store/model_note.h"

#include "core/text.h"
#include "runtime/key_changes.h"
#include "runtime/lineage.h"
#include "runtime/store/local_paths.h"
#include "runtime/store/settings.h"

namespace flowrun {

ModelNote ModelNote::of(const Checkpoint& checkpoint, const std::string& model) {
  ModelNote note{settings_of_model(checkpoint.settings, model)};
  if (checkpoint.frozen.contains(model)) return note;
  for (const char* fact : {classes_fact, made_with_fact}) {
    if (checkpoint.facts.contains(fact)) note.facts[fact] = checkpoint.facts[fact];
  }
  return note;
}

ModelNote ModelNote::parse(const std::string& text) {
  try {
    const nlohmann::json stored = parse_note(text);
    std::vector<Setting> settings;
    for (const auto& entry : stored.at("settings").items())
      settings.push_back({"model.it." + entry.key(), entry.value()});
    upgrade_settings(settings, stored.at("format"));
    ModelNote note{settings_of_model(settings, "it")};
    note.facts.update(stored.at("facts"));
    return note;
  } catch (const nlohmann::json::exception&) {
    return {};
  }
}

std::string ModelNote::text() const {
  if (settings.empty()) return {};
  nlohmann::json note = {{"format", checkpoint_format}, {"facts", facts}};
  for (const Setting& setting : settings)
    note["settings"][printable(setting.key)] = printable(without_paths(setting.value));
  return note.dump();
}

std::string ModelNote::type() const {
  const Setting* type = find_setting(settings, "type");
  const Literal name = type != nullptr ? value_of(*type) : Literal();
  return name.is<std::string>() ? name.as<std::string>() : "";
}

}  // namespace flowrun
