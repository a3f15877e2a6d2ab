#pragma once

#include <string>
#include <vector>

#include "core/graph.h"

// Reading the settings that a checkpoint stores.
namespace flowrun {

/// Null if there is none.
const Setting* find_setting(const std::vector<Setting>& settings, const std::string& key);

/// None if it cannot be read.
Literal value_of(const Setting& setting);

/// A model's type, options and remembered params, without its prefix; for a copy, its original's.
std::vector<Setting> settings_of_model(const std::vector<Setting>& settings, std::string model);

}  // namespace flowrun
