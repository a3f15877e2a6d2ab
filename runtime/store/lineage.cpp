#include "runtime/lineage.h"

namespace flowrun {

nlohmann::json parse_note(const std::string& text) {
  const auto is_shallow = [](int depth, nlohmann::json::parse_event_t, const nlohmann::json&) {
    return depth < 8;
  };
  nlohmann::json note = nlohmann::json::parse(text, is_shallow, /*allow_exceptions=*/false);
  return note.is_object() ? note : nlohmann::json::object();
}

}  // namespace flowrun
