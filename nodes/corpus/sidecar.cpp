#include "nodes/corpus/sidecar.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "core/encoding.h"
#include "core/read/table.h"
#include "core/text.h"
#include "nodes/corpus/file_status.h"
#include "nodes/corpus/manifest/columns.h"
#include "nodes/io/builtin.h"
#include "nodes/io/names.h"
#include "nodes/io/shards.h"
#include "runtime/node.h"

namespace flowrun {
namespace {

std::vector<std::string> sidecar_places(const std::string& path, const std::string& extension) {
  constexpr std::string_view audio_folder = "/audios/";
  std::string stem(without_extension(path));
  std::vector<std::string> places = {path + "." + extension, stem + "." + extension};
  if (is_shard_member(path)) {
    places.push_back(sibling_path(path, extension));
  } else if (const std::size_t folder = stem.rfind(audio_folder); folder != std::string::npos) {
    places.push_back(stem.replace(folder, audio_folder.size(), "/metadata/") + "." + extension);
  }
  return places;
}

bool has_sidecar_at(const std::string& name) {
  if (is_shard_member(name)) return shard_has_member(name);
  std::error_code error;
  const bool found = std::filesystem::is_regular_file(name, error);
  if (error == std::errc::io_error || error.value() == ESTALE)
    throw IoError("cannot read its sidecar: " + error.message());
  return found;
}

std::optional<std::string> sidecar_text(const std::string& path, const std::string& extension,
                                        const std::string& encoding) {
  const std::optional<std::string> bytes = read_sidecar(path, extension);
  try {
    return bytes ? std::optional(decode_text(*bytes, encoding)) : std::nullopt;
  } catch (const NotText& error) {
    throw BadItem(fmt::format("its .{} sidecar, {}; name its encoding with the option `encoding`",
                              printable(extension), error.what()));
  }
}

/// An empty object if there is no sidecar.
nlohmann::json json_sidecar(const std::string& path, const std::string& encoding) {
  if (path.starts_with(builtin_prefix)) {
    const std::string caption = builtin_caption(path.substr(builtin_prefix.size()));
    return caption.empty() ? nlohmann::json::object() : nlohmann::json{{"prompt", caption}};
  }
  nlohmann::json object =
      parse_shallow_json(without_non_finite(sidecar_text(path, "json", encoding).value_or("{}")));
  if (!object.is_object()) throw BadItem("its sidecar is not one valid JSON object");
  return object;
}

}  // namespace

std::optional<std::string> read_sidecar(const std::string& path, const std::string& extension) {
  constexpr std::int64_t max_bytes = 16 << 20;
  for (const std::string& name : sidecar_places(path, extension)) {
    try {
      if (name != path && has_sidecar_at(name)) return read_input_file(name, max_bytes);
    } catch (const BadItem& bad) {
      throw BadItem(fmt::format("its .{} sidecar: {}", printable(extension), bad.what()));
    }
  }
  return std::nullopt;
}

void fill_from_json_sidecar(const std::string& path, const std::vector<std::string>& fields,
                            std::vector<Literal>& values, const std::string& encoding) {
  const nlohmann::json sidecar = json_sidecar(path, encoding);
  for (std::size_t i = 0; i < fields.size(); ++i) {
    for (const auto& entry : sidecar.items()) {
      if (values[i].is<Literal::None>() && column_key(entry.key()) == column_key(fields[i]))
        values[i] = json_field(entry.value());
    }
  }
}

void fill_from_text_sidecars(const std::string& path, const std::vector<std::string>& fields,
                             std::vector<Literal>& values, const std::string& encoding) {
  for (std::size_t i = 0; i < fields.size(); ++i) {
    if (!values[i].is<Literal::None>()) continue;
    const bool is_caption = holds({"caption", "prompt", "text"}, fields[i]);
    std::optional<std::string> text = sidecar_text(path, fields[i], encoding);
    if (!text && is_caption) text = sidecar_text(path, "txt", encoding);
    if (!text) continue;
    text->erase(text->find_last_not_of(" \t\r\n") + 1);
    std::erase(*text, '\r');
    const Literal number = parse_cell_number(*text);
    values[i] = is_caption || number.is<Literal::None>() ? Literal(*text) : number;
  }
}

std::int64_t sidecar_time(const std::string& path) {
  for (const char* extension : {"json", "txt"}) {
    for (const std::string& name : sidecar_places(path, extension)) {
      if (const std::int64_t time = status_of_file(name).time; time != 0) return time;
    }
  }
  return 0;
}

void throw_field_missing(const std::vector<std::string>& names) {
  std::vector<std::string> quoted;
  for (const std::string& name : names) quoted.push_back(in_quotes(name));
  throw BadItem(fmt::format("neither a manifest column nor a JSON sidecar gives its field {}",
                            fmt::join(quoted, " or ")));
}

}  // namespace flowrun
