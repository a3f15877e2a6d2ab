#include "runtime/store/checkpoint.h"

#include <fmt/format.h>
#include <xxhash.h>

#include <nlohmann/json.hpp>

#include "core/text.h"
#include "runtime/files.h"
#include "runtime/safetensors.h"

namespace flowrun {
namespace {

using Json = nlohmann::json;

constexpr std::string_view manifest_name = "manifest.json";
constexpr std::string_view tensor_suffix = ".safetensors";
constexpr std::uintmax_t max_manifest_bytes = std::uintmax_t{64} << 20U;

/// Keys are sorted, so equal manifests give equal text.
std::string manifest_text(const Json& manifest) { return manifest.dump(2) + "\n"; }

std::string hash_text(XXH128_hash_t hash) {
  return fmt::format("{:016x}{:016x}", hash.high64, hash.low64);
}

/// Returns the file's entry in the manifest.
Json write_tensor_file(const std::filesystem::path& file, const TensorMap& tensors) {
  const std::unique_ptr<XXH3_state_t, decltype(&XXH3_freeState)> hash(XXH3_createState(),
                                                                      XXH3_freeState);
  XXH3_128bits_reset(hash.get());
  std::size_t size = 0;
  stream_to_file(file, [&](const ByteSink& write) {
    encode_safetensors(tensors, [&](std::string_view piece) {
      XXH3_128bits_update(hash.get(), piece.data(), piece.size());
      size += piece.size();
      write(piece);
    });
  });
  return {{"bytes", size}, {"checksum", hash_text(XXH3_128bits_digest(hash.get()))}};
}

std::string read_checkpoint_file(const std::filesystem::path& folder, std::string_view name) {
  if (!std::filesystem::is_regular_file(folder / name)) {
    throw DamagedCheckpoint(fmt::format("{} is missing", printable(name)));
  }
  return read_file(folder / name);
}

Json read_manifest(const std::filesystem::path& folder) {
  if (has_checkpoint_manifest(folder) && file_size(folder / manifest_name) > max_manifest_bytes) {
    throw DamagedCheckpoint(fmt::format("{} is far too large", manifest_name));
  }
  const auto refuse_nesting = [](int depth, Json::parse_event_t, const Json&) {
    if (depth > 16) throw DamagedCheckpoint(fmt::format("{} is nested too deeply", manifest_name));
    return true;
  };
  Json manifest = Json::parse(read_checkpoint_file(folder, manifest_name), refuse_nesting);
  if (const auto format = manifest.at("format").get<int>(); format > checkpoint_format) {
    throw InputError(fmt::format(
        "{} has checkpoint format {}, but this flowrun reads up to format {}; upgrade flowrun",
        printable(folder.string()), format, checkpoint_format));
  }
  const auto claimed = manifest.at("checksum").get<std::string>();
  manifest.erase("checksum");
  if (claimed != checksum_of(manifest_text(manifest))) {
    throw DamagedCheckpoint(fmt::format("{} does not match its checksum", manifest_name));
  }
  return manifest;
}

TensorMap read_verified(const std::filesystem::path& folder, const std::string& name,
                        const Json& expected) {
  const std::string bytes = read_checkpoint_file(folder, name);
  if (const auto size = expected.at("bytes").get<std::size_t>(); size != bytes.size()) {
    throw DamagedCheckpoint(fmt::format("{} has {} bytes instead of {}, so its checksum fails",
                                        name, bytes.size(), size));
  }
  if (expected.at("checksum") != checksum_of(bytes)) {
    throw DamagedCheckpoint(name + " does not match its checksum");
  }
  return decode_safetensors(bytes);
}

Checkpoint read_listed_files(const std::filesystem::path& folder, const Json& manifest,
                             const std::optional<std::string>& only) {
  Checkpoint checkpoint{.step = manifest.at("step"), .flow = manifest.at("flow")};
  if (manifest.contains("best_step")) checkpoint.best_step = manifest.at("best_step");
  if (manifest.contains("runners_up")) manifest.at("runners_up").get_to(checkpoint.runners_up);
  for (const Json& setting : manifest.at("settings")) {
    checkpoint.settings.push_back({setting.at("key"), setting.at("value"), setting.at("harmless")});
  }
  for (const auto& flow : manifest.at("data").items()) {
    checkpoint.data[flow.key()] = {flow.value().at("items"), flow.value().at("checksum")};
  }
  for (const auto& file : manifest.at("files").items()) {
    const std::filesystem::path name = file.key();
    if (name.has_parent_path()) throw DamagedCheckpoint("it lists a file outside its folder");
    if (only && name.stem() != *only) continue;
    checkpoint.files[name.stem()] = read_verified(folder, name, file.value());
  }
  return checkpoint;
}

}  // namespace

std::string checksum_of(std::string_view bytes) {
  return hash_text(XXH3_128bits(bytes.data(), bytes.size()));
}

void write_checkpoint(const std::filesystem::path& folder, const Checkpoint& checkpoint) {
  Json manifest = {{"format", checkpoint_format}, {"step", checkpoint.step},
                   {"flow", checkpoint.flow},     {"settings", Json::array()},
                   {"data", Json::object()},      {"files", Json::object()}};
  if (checkpoint.best_step) manifest["best_step"] = *checkpoint.best_step;
  if (!checkpoint.runners_up.empty()) manifest["runners_up"] = checkpoint.runners_up;
  for (const Setting& setting : checkpoint.settings) {
    manifest["settings"].push_back({{"key", printable(setting.key)},
                                    {"value", printable(setting.value)},
                                    {"harmless", setting.harmless}});
  }
  for (const auto& [flow, data] : checkpoint.data) {
    manifest["data"][flow] = {{"items", data.items}, {"checksum", data.checksum}};
  }
  for (const auto& [stem, tensors] : checkpoint.files) {
    const std::string name = stem + std::string(tensor_suffix);
    manifest["files"][name] = write_tensor_file(folder / name, tensors);
  }
  const std::string checksum = checksum_of(manifest_text(manifest));
  manifest["checksum"] = checksum;
  write_file(folder / manifest_name, manifest_text(manifest));
  sync_path(folder);
}

bool has_checkpoint_manifest(const std::filesystem::path& folder) {
  return std::filesystem::is_regular_file(folder / manifest_name);
}

Checkpoint read_checkpoint(const std::filesystem::path& folder,
                           const std::optional<std::string>& only) {
  try {
    return read_listed_files(folder, read_manifest(folder), only);
  } catch (const Json::exception&) {
    throw DamagedCheckpoint(fmt::format("{} is cut short or corrupt", manifest_name));
  }
}

}  // namespace flowrun
