#include "runtime/store/changes.h"

#include <fmt/format.h>

#include <map>
#include <set>

#include "core/text.h"
#include "runtime/store/local_paths.h"
#include "runtime/store/settings.h"

namespace flowrun {
namespace {

using SettingsByKey = std::map<std::string, const Setting*>;

constexpr std::string_view order_suffix = ".after";

SettingsByKey by_key(const std::vector<Setting>& settings) {
  SettingsByKey map;
  for (const Setting& setting : settings) map.emplace(printable(setting.key), &setting);
  return map;
}

/// A switch that is on leaves `and true` behind in a condition, and that means nothing.
std::string comparable(const Setting& setting) {
  constexpr std::string_view no_term = " and true\"";
  std::string value = printable(setting.value);
  while (setting.key.ends_with(".when") && value.ends_with(no_term))
    value.erase(value.size() - no_term.size(), no_term.size() - 1);
  return value;
}

bool has_value(const Setting& stored, const Setting& live) {
  const std::string was = comparable(stored);
  return was == comparable(live) || was == printable(without_paths(live.value));
}

/// The nearest node above that has a place in both orders. Other nodes may come and go.
std::string common_predecessor(std::string key, const SettingsByKey& own,
                               const SettingsByKey& other) {
  const std::string flow = key.substr(0, key.find('.') + 1);
  for (std::size_t hops = 0; hops < own.size() && own.contains(key); ++hops) {
    const Literal above = value_of(*own.at(key));
    if (!above.is<std::string>()) break;
    key = flow + above.as<std::string>() + std::string(order_suffix);
    if (other.contains(key)) return above.str();
  }
  return Literal("").str();
}

/// "valid.files." for "valid.files.keep.speaker".
std::string owner_of(const std::string& key) {
  return key.substr(0, key.find('.', key.find('.') + 1) + 1);
}

class SettingComparison {
 public:
  SettingComparison(const std::vector<Setting>& before, const Graph& graph, const std::string& flow)
      : stored_(by_key(before)),
        live_(by_key(graph.settings)),
        at_stored_length_(by_key(graph.settings_at_stored_length)),
        own_prefix_(flow + ".") {
    for (const auto& [key, setting] : live_) {
      if (setting->scores) scoring_owners_.insert(owner_of(key));
      (setting->harmless ? harmless_owners_ : steering_owners_).insert(owner_of(key));
    }
    for (const Setting& setting : graph.settings) compare(printable(setting.key), setting);
    for (const auto& [key, setting] : stored_) {
      if (!live_.contains(key) && !is_order(key, *setting)) add_removed(key, *setting);
    }
  }

  std::vector<Change> changes;

 private:
  /// `after` right below a node, whose name may have dots itself.
  [[nodiscard]] bool is_order(const std::string& key, const Setting& setting) const {
    if (!key.ends_with(order_suffix) || setting.harmless || key.starts_with("state.")) return false;
    const std::string type = key.substr(0, key.size() - order_suffix.size()) + ".type";
    return live_.contains(type) || stored_.contains(type);
  }

  void compare(const std::string& key, const Setting& now) {
    const auto add = [&](const std::string& what, bool harmless) {
      changes.push_back({key + ": " + what, harmless, now.scores, key});
    };
    const auto found = stored_.find(key);
    if (found == stored_.end()) {
      // It belongs to something new, whose `type` is listed, or came with a newer flowrun.
      if (!now.at_default && !is_order(key, now))
        add("added, " + printable(now.value), now.harmless);
      return;
    }
    const Setting& was = *found->second;
    if (is_order(key, now)) {
      const std::string above = common_predecessor(key, live_, stored_);
      const std::string was_above = common_predecessor(key, stored_, live_);
      if (above != was_above) add(printable(was_above + " -> " + above), false);
    } else if (!has_value(was, now)) {
      // A node of the run's own flow that no longer steers it has changed the run by that.
      const bool harmless = now.harmless && (was.harmless || !key.starts_with(own_prefix_));
      add(printable(was.value + " -> " + now.value), harmless || follows_length(key, was, now));
    }
  }

  /// It would be as it was, had the run's length not changed.
  [[nodiscard]] bool follows_length(const std::string& key, const Setting& was,
                                    const Setting& now) const {
    const auto found = at_stored_length_.find(key);
    return now.expression && found != at_stored_length_.end() && has_value(was, *found->second);
  }

  void add_removed(const std::string& key, const Setting& was) {
    const std::string owner = owner_of(key);
    const bool stands_by = !key.starts_with(own_prefix_) && !key.starts_with("flow.") &&
                           harmless_owners_.contains(owner) && !steering_owners_.contains(owner);
    // Of a node's wires only some lead to the score, and those cannot go without another change.
    const bool scores = scoring_owners_.contains(owner) && !key.starts_with(owner + "in.") &&
                        !key.starts_with(owner + "outputs.") && !key.starts_with(own_prefix_);
    changes.push_back({fmt::format("{}: removed, was {}", key, printable(was.value)),
                       was.harmless || stands_by, scores, key});
  }

  SettingsByKey stored_;
  SettingsByKey live_;
  SettingsByKey at_stored_length_;
  std::string own_prefix_;
  std::set<std::string> scoring_owners_;
  std::set<std::string> steering_owners_;
  std::set<std::string> harmless_owners_;
};

}  // namespace

std::vector<Change> setting_changes(const std::vector<Setting>& before, const Graph& graph,
                                    const std::string& flow) {
  return SettingComparison(before, graph, flow).changes;
}

}  // namespace flowrun
