#pragma once

#include <string>
#include <vector>

#include "core/literal.h"

namespace flowrun {

/// Fills the `values` that are still unset from the JSON file beside `path`: a.json or a.wav.json
/// for a.wav. Throws BadItem if one stays unset, and IoError if reading fails.
void fill_from_sidecar(const std::string& path, const std::vector<std::string>& fields,
                       std::vector<Literal>& values);

}  // namespace flowrun
