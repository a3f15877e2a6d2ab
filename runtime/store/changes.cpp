#include "runtime/store/changes.h"

#include <fmt/format.h>

#include <map>

#include "core/text.h"

namespace flowrun {

std::vector<Change> setting_changes(const std::vector<Setting>& before,
                                    const std::vector<Setting>& now) {
  std::map<std::string, const Setting*> unmatched;
  for (const Setting& setting : before) unmatched.emplace(printable(setting.key), &setting);

  std::vector<Change> changes;
  for (const Setting& setting : now) {
    const std::string key = printable(setting.key);
    const std::string value = printable(setting.value);
    const auto old = unmatched.extract(key);
    if (old.empty()) {
      // It belongs to something new, whose `type` is listed, or came with a newer flowrun.
      if (setting.at_default) continue;
      changes.push_back({fmt::format("{}: added, {}", key, value), setting.harmless});
    } else if (const std::string was = printable(old.mapped()->value); was != value) {
      changes.push_back({fmt::format("{}: {} -> {}", key, was, value),
                         setting.harmless && old.mapped()->harmless});
    }
  }
  for (const auto& [key, setting] : unmatched) {
    changes.push_back(
        {fmt::format("{}: removed, was {}", key, printable(setting->value)), setting->harmless});
  }
  return changes;
}

}  // namespace flowrun
