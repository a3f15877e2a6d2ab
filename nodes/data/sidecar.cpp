#include "nodes/data/sidecar.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "core/text.h"
#include "nodes/audio/generated.h"
#include "nodes/data/file_status.h"
#include "nodes/data/manifest/lines.h"
#include "nodes/data/names.h"
#include "nodes/data/shards.h"
#include "runtime/files.h"
#include "runtime/node.h"

namespace flowrun {
namespace {

std::vector<std::string> sidecar_places(const std::string& path) {
  constexpr std::string_view audio_folder = "/audios/";
  std::string stem(without_extension(path));
  std::vector<std::string> places = {path + ".json", stem + ".json"};
  if (const std::size_t folder = stem.rfind(audio_folder); folder != std::string::npos)
    places.push_back(stem.replace(folder, audio_folder.size(), "/metadata/") + ".json");
  return places;
}

constexpr std::int64_t max_sidecar_bytes = 16 << 20;

nlohmann::json sidecar_object(const std::string& bytes) {
  nlohmann::json object = parse_shallow_json(to_utf8(decode_text(bytes)));
  if (!object.is_object()) throw BadItem("its sidecar is not one valid JSON object");
  return object;
}

/// A member such as "7.cls" or "7.txt" is a field of its sample.
Literal member_field(const std::string& path, const std::string& field) {
  const std::string member = sibling_path(path, field);
  if (!shard_has_member(member)) return {};
  std::string text = to_utf8(decode_text(read_input_file(member, max_sidecar_bytes)));
  text.erase(text.find_last_not_of(" \t\r\n") + 1);
  const Literal number = parse_cell_number(text);
  return number.is<Literal::None>() ? Literal(text) : number;
}

/// An empty object if there is no sidecar.
nlohmann::json read_sidecar(const std::string& path) {
  if (is_shard_member(path)) {
    const std::string member = sibling_path(path, "json");
    return shard_has_member(member) ? sidecar_object(read_input_file(member, max_sidecar_bytes))
                                    : nlohmann::json::object();
  }
  if (path.starts_with(builtin_prefix)) {
    const std::string caption = generated_caption(path.substr(builtin_prefix.size()));
    return caption.empty() ? nlohmann::json::object() : nlohmann::json{{"prompt", caption}};
  }
  for (const std::string& name : sidecar_places(path)) {
    std::error_code error;
    const std::uintmax_t size = std::filesystem::file_size(name, error);
    if (error == std::errc::io_error || error.value() == ESTALE) {
      throw IoError("cannot read its sidecar: " + error.message());
    }
    if (error) continue;
    if (size > max_sidecar_bytes)
      throw BadItem("its JSON sidecar is larger than the limit of 16 MiB");
    try {
      return sidecar_object(read_file(name));
    } catch (const std::system_error& failure) {
      if (failure.code() == std::errc::permission_denied) throw BadItem(failure.what());
      throw IoError(failure.what());
    }
  }
  return nlohmann::json::object();
}

bool is_unset(const Literal& value) { return value.is<Literal::None>(); }

}  // namespace

void fill_what_sidecar_has(const std::string& path, const std::vector<std::string>& fields,
                           std::vector<Literal>& values) {
  if (std::ranges::none_of(values, is_unset)) return;
  const nlohmann::json sidecar = read_sidecar(path);
  for (std::size_t i = 0; i < fields.size(); ++i) {
    for (const auto& entry : sidecar.items()) {
      if (is_unset(values[i]) && column_key(entry.key()) == column_key(fields[i])) {
        values[i] = json_field(entry.value());
      }
    }
    if (is_unset(values[i])) values[i] = member_field(path, fields[i]);
  }
}

void fill_from_sidecar(const std::string& path, const std::vector<std::string>& fields,
                       std::vector<Literal>& values) {
  fill_what_sidecar_has(path, fields, values);
  const auto unset = std::ranges::find_if(values, is_unset);
  if (unset != values.end()) throw_field_missing({fields[unset - values.begin()]});
}

std::int64_t sidecar_time(const std::string& path) {
  for (const std::string& name : sidecar_places(path)) {
    if (const std::int64_t time = status_of_file(name).time; time != 0) return time;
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
