#include "runtime/store/settings.h"

#include <algorithm>

#include "core/read/toml.h"

namespace flowrun {

const Setting* find_setting(const std::vector<Setting>& settings, const std::string& key) {
  const auto found = std::ranges::find(settings, key, &Setting::key);
  return found == settings.end() ? nullptr : &*found;
}

Literal value_of(const Setting& setting) {
  Report unheard = Report::muted();
  return parse_toml_value(setting.value, {}, unheard).value_or(Literal());
}

std::vector<Setting> settings_of_model(const std::vector<Setting>& settings, std::string model) {
  // Bounded, since a stranger's checkpoint may have copies of each other.
  constexpr int most_copies = 64;
  for (int copies = 0; copies < most_copies; ++copies) {
    const Setting* copy = find_setting(settings, "model." + model + ".copy_of");
    const Literal original = copy != nullptr ? value_of(*copy) : Literal();
    if (!original.is<std::string>()) break;
    model = original.as<std::string>();
  }
  const std::string prefix = "model." + model + ".";
  std::vector<Setting> own;
  for (const Setting& setting : settings) {
    if (setting.key.starts_with(prefix) && setting.key != prefix + "weights")
      own.push_back({setting.key.substr(prefix.size()), setting.value, setting.harmless});
  }
  return own;
}

}  // namespace flowrun
