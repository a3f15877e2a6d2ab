#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "runtime/store/checkpoint.h"

namespace flowrun {

/// What a model's weights only make sense with. It lies in their file too, so that it goes wherever
/// the file is copied.
struct ModelNote {
  std::vector<Setting> settings;  ///< Without the model's prefix; empty if nothing is known.
  nlohmann::json facts = nlohmann::json::object();

  static ModelNote of(const Checkpoint& checkpoint, const std::string& model);
  /// Knows nothing if the text is no note.
  static ModelNote parse(const std::string& text);

  /// Empty if nothing is known.
  [[nodiscard]] std::string text() const;
  /// Empty if it is not known.
  [[nodiscard]] std::string type() const;
};

}  // namespace flowrun
