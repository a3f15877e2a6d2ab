#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/literal.h"

// The files beside a file, or in its sample of a shard, that hold its fields. All of these throw
// BadItem for one that is unusable, and IoError if reading fails.
namespace flowrun {

/// Fills the `values` that are still unset from the JSON file beside `path`: a.json or a.wav.json
/// for a.wav, or metadata/a.json for audios/a.wav.
void fill_from_json_sidecar(const std::string& path, const std::vector<std::string>& fields,
                            std::vector<Literal>& values, const std::string& encoding = {});

/// The same from a file that is named after the field, such as a.cls. A caption may be in a.txt.
void fill_from_text_sidecars(const std::string& path, const std::vector<std::string>& fields,
                             std::vector<Literal>& values, const std::string& encoding = {});

/// The bytes of the sidecar with this extension, if there is one.
std::optional<std::string> read_sidecar(const std::string& path, const std::string& extension);

/// For an item that has a field under none of its names.
[[noreturn]] void throw_field_missing(const std::vector<std::string>& names);

/// When the JSON or text file beside `path` was last changed; 0 if there is none.
std::int64_t sidecar_time(const std::string& path);

}  // namespace flowrun
