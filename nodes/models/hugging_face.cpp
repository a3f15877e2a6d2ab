#include "nodes/models/hugging_face.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "core/encoding.h"
#include "core/read/arguments.h"
#include "core/read/table.h"
#include "core/text.h"
#include "runtime/files.h"
#include "runtime/hub.h"

namespace flowrun::transformers {
namespace {

Literal as_literal(const nlohmann::json& value) {
  if (value.is_boolean()) return value.get<bool>();
  if (value.is_number_integer()) return value.get<std::int64_t>();
  if (value.is_number()) return value.get<double>();
  // A string that holds "${" must not read as one of the graph's expressions.
  if (!value.is_array())
    return escaped(value.is_string() ? value.get<std::string>() : value.dump());
  Literal::List list;
  for (const nlohmann::json& element : value) list.push_back(as_literal(element));
  return list;
}

}  // namespace

nlohmann::json parse_config(const std::string& text) {
  const auto is_shallow = [](int depth, nlohmann::json::parse_event_t, const nlohmann::json&) {
    return depth < 8;
  };
  try {
    return nlohmann::json::parse(decode_text(text), is_shallow, /*allow_exceptions=*/false);
  } catch (const NotText&) {
    return nlohmann::json::value_t::discarded;
  }
}

std::string model_type_in(const std::filesystem::path& folder) {
  if (!is_regular_file(folder / config_name)) return {};
  const nlohmann::json config = parse_config(read_file(folder / config_name));
  const auto type = config.is_object() ? config.value("model_type", nlohmann::json()) : "";
  return type.is_string() ? type.get<std::string>() : "";
}

nlohmann::json preprocessor_in(const std::filesystem::path& folder) {
  const auto read = [&](const char* name) {
    nlohmann::json settings = parse_config(read_file(folder / name));
    if (!settings.is_object()) throw InputError(fmt::format("its {} is no JSON object", name));
    return settings;
  };
  if (exists(folder / processor_name)) {
    nlohmann::json nested = read(processor_name).value("feature_extractor", nlohmann::json());
    if (nested.is_object()) return nested;
  }
  return exists(folder / preprocessor_name) ? read(preprocessor_name) : nlohmann::json();
}

void copy_keys(const nlohmann::json& config, const ConfigKeys& keys, Literal& options) {
  for (const auto& [theirs, ours] : keys) {
    if (!config.value(theirs, nlohmann::json()).is_null())
      slot(options, ours) = as_literal(config[theirs]);
  }
}

std::vector<std::filesystem::path> weight_files(const std::filesystem::path& folder) {
  if (exists(folder / weights_name)) return {folder / weights_name};
  std::vector<std::filesystem::path> shards;
  for (const std::string& name : shards_in(folder)) shards.push_back(folder / name);
  if (!shards.empty()) return shards;
  throw InputError(fmt::format(
      "it has no {}. flowrun reads no pickles; transformers' save_pretrained writes that file",
      weights_name));
}

void rename_part(std::string& name, std::string_view from, std::string_view to) {
  if (const std::size_t found = name.find(from); found != std::string::npos)
    name.replace(found, from.size(), to);
}

void rename_weight_norm(std::string& name) {
  rename_part(name, "parametrizations.weight.original0", "weight_g");
  rename_part(name, "parametrizations.weight.original1", "weight_v");
}

void refuse_folder(const std::filesystem::path& folder, const InputError& cause) {
  throw InputError(
      fmt::format("cannot start from {}: {}", printable(folder.string()), cause.what()));
}

}  // namespace flowrun::transformers
