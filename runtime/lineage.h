#pragma once

#include <nlohmann/json.hpp>
#include <string>

namespace flowrun {

// The facts that a checkpoint records; docs/checkpoints.md describes each.
inline constexpr const char* classes_fact = "classes";
inline constexpr const char* held_out_fact = "held_out";
inline constexpr const char* length_fact = "length";
inline constexpr const char* made_with_fact = "made_with";

/// What a run takes over from the runs before it, and leaves to those after it. All ranks have the
/// same, and nodes use it while they are built.
struct Lineage {
  /// The facts of the run that this one resumes, or of the weights that it applies.
  nlohmann::json recalled = nlohmann::json::object();
  /// The data index of the training that `init` names, if this run starts from one that has it.
  std::string trained_on = {};
  /// What this run's checkpoints will record.
  nlohmann::json facts = nlohmann::json::object();
};

/// JSON from a file that anyone may have written. Anything but a shallow object gives an empty one.
nlohmann::json parse_note(const std::string& text);

}  // namespace flowrun
