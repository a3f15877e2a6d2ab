#include "runtime/ranks.h"

#include <nlohmann/json.hpp>

#include "runtime/ranks/activity.h"

namespace flowrun {

Ranks::Ranks(const Place& place) : place_(place), activity_(std::make_unique<ActivityTracker>()) {}

Ranks::~Ranks() = default;

Ranks& Ranks::alone() {
  static Ranks ranks(Place{});
  return ranks;
}

std::vector<nlohmann::json> Ranks::all_gather(const nlohmann::json& message) {
  std::vector<nlohmann::json> messages;
  for (const std::string& bytes : all_gather_bytes(packed(message)))
    messages.push_back(unpacked(bytes));
  return messages;
}

std::string packed(const nlohmann::json& message) {
  std::string bytes;
  nlohmann::json::to_msgpack(message, bytes);
  return bytes;
}

nlohmann::json unpacked(const std::string& bytes) { return nlohmann::json::from_msgpack(bytes); }

}  // namespace flowrun
