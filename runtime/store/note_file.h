#pragma once

#include <filesystem>
#include <nlohmann/json.hpp>
#include <optional>

#include "runtime/files.h"
#include "runtime/lineage.h"

// The small JSON files of a run folder.
namespace flowrun {

inline void write_note_file(const std::filesystem::path& file, const nlohmann::json& note) {
  replace_file(file, note.dump(2, ' ', false, nlohmann::json::error_handler_t::replace) + "\n");
}

/// Nothing if the file is missing, or holds no `Note`.
template <class Note>
std::optional<Note> read_note_file(const std::filesystem::path& file) {
  if (!is_regular_file(file)) return std::nullopt;
  try {
    return parse_note(read_file(file)).get<Note>();
  } catch (const nlohmann::json::exception&) {
    return std::nullopt;
  }
}

}  // namespace flowrun
