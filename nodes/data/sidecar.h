#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "core/literal.h"

namespace flowrun {

/// Fills the `values` that are still unset from the JSON file beside `path`: a.json or a.wav.json
/// for a.wav, or metadata/a.json for audios/a.wav. Throws BadItem if one stays unset, and IoError
/// if reading fails.
void fill_from_sidecar(const std::string& path, const std::vector<std::string>& fields,
                       std::vector<Literal>& values);

/// The same, but it leaves unset what the sidecar lacks.
void fill_what_sidecar_has(const std::string& path, const std::vector<std::string>& fields,
                           std::vector<Literal>& values);

/// When the JSON file beside `path` was last changed; 0 if there is none.
std::int64_t sidecar_time(const std::string& path);

/// Throws BadItem for a field that has none of these names, its own first.
[[noreturn]] void throw_field_missing(const std::vector<std::string>& names);

}  // namespace flowrun
