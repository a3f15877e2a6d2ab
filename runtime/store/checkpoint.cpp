#include "runtime/store/checkpoint.h"

#include <fmt/format.h>
#include <xxhash.h>

#include <fstream>
#include <nlohmann/json.hpp>

#include "core/text.h"
#include "runtime/files.h"
#include "runtime/key_changes.h"
#include "runtime/safetensors.h"
#include "runtime/store/local_paths.h"
#include "runtime/store/model_note.h"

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

using Produce = std::function<void(const ByteSink&)>;

bool holds_exactly(const std::filesystem::path& file, const Produce& produce) {
  std::ifstream stream(file, std::ios::binary);
  bool same = stream.good();
  std::string stored;
  produce([&](std::string_view piece) {
    stored.resize(piece.size());
    same = same && stream.read(stored.data(), std::ssize(stored)).good() && stored == piece;
  });
  return same && stream.peek() == std::ifstream::traits_type::eof();
}

/// Links to the `twin` instead, if that has the same bytes. Returns the file's manifest entry.
Json write_tensor_file(const std::filesystem::path& file, const TensorMap& tensors,
                       const std::string& note, const std::filesystem::path& twin) {
  const std::unique_ptr<XXH3_state_t, decltype(&XXH3_freeState)> hash(XXH3_createState(),
                                                                      XXH3_freeState);
  std::size_t size = 0;
  const Produce produce = [&](const ByteSink& write) {
    XXH3_128bits_reset(hash.get());
    size = 0;
    const auto count_and_write = [&](std::string_view piece) {
      XXH3_128bits_update(hash.get(), piece.data(), piece.size());
      size += piece.size();
      write(piece);
    };
    encode_safetensors(tensors, count_and_write, note);
  };
  std::error_code no_links;
  const bool is_shared = !twin.empty() && holds_exactly(twin, produce);
  if (is_shared) create_hard_link(twin, file, no_links);
  if (!is_shared || no_links) stream_to_file(file, produce);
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

template <class Field>
void read_if_there(const Json& manifest, const char* key, Field& field) {
  if (manifest.contains(key)) manifest.at(key).get_to(field);
}

Checkpoint without_tensors(const Json& manifest) {
  Checkpoint checkpoint{
      .step = manifest.at("step"), .flow = manifest.at("flow"), .format = manifest.at("format")};
  if (manifest.contains("best_step")) checkpoint.best_step = manifest.at("best_step");
  if (manifest.contains("progress")) checkpoint.progress = manifest["progress"].get<DataProgress>();
  read_if_there(manifest, "runners_up", checkpoint.runners_up);
  read_if_there(manifest, "former_bests", checkpoint.former_bests);
  read_if_there(manifest, "sources", checkpoint.sources);
  read_if_there(manifest, "frozen", checkpoint.frozen);
  checkpoint.facts.update(manifest.value("facts", Json::object()));
  for (const Json& setting : manifest.at("settings")) {
    checkpoint.settings.push_back({setting.at("key"), setting.at("value"), setting.at("harmless")});
  }
  upgrade_settings(checkpoint.settings, checkpoint.format);
  for (const auto& flow : manifest.at("data").items()) {
    const Json& data = flow.value();
    checkpoint.data[flow.key()] = {data.at("items"), data.at("checksum"),
                                   data.value("contents", "")};
  }
  return checkpoint;
}

Checkpoint read_listed_files(const std::filesystem::path& folder, const Json& manifest,
                             const std::optional<std::string>& only) {
  Checkpoint checkpoint = without_tensors(manifest);
  for (const auto& file : manifest.at("files").items()) {
    const std::filesystem::path name = file.key();
    if (name.has_parent_path()) throw DamagedCheckpoint("it lists a file outside its folder");
    try {
      checkpoint.files[name.stem()] =
          only && name.stem() != *only ? TensorMap() : read_verified(folder, name, file.value());
    } catch (const DamagedCheckpoint&) {
      if (only || !checkpoint.frozen.contains(name.stem())) throw;
    }
  }
  return checkpoint;
}

}  // namespace

std::string checksum_of(std::string_view bytes) {
  return hash_text(XXH3_128bits(bytes.data(), bytes.size()));
}

void write_checkpoint(const std::filesystem::path& folder, const Checkpoint& checkpoint,
                      const std::filesystem::path& before) {
  Json manifest = {{"format", checkpoint_format}, {"step", checkpoint.step},
                   {"flow", checkpoint.flow},     {"settings", Json::array()},
                   {"data", Json::object()},      {"files", Json::object()}};
  if (checkpoint.best_step) manifest["best_step"] = *checkpoint.best_step;
  if (!checkpoint.runners_up.empty()) manifest["runners_up"] = checkpoint.runners_up;
  if (!checkpoint.former_bests.empty()) manifest["former_bests"] = checkpoint.former_bests;
  if (checkpoint.progress) manifest["progress"] = *checkpoint.progress;
  manifest["sources"] = checkpoint.sources;
  manifest["facts"] = checkpoint.facts;
  manifest["frozen"] = checkpoint.frozen;
  for (const Setting& setting : checkpoint.settings) {
    manifest["settings"].push_back({{"key", printable(setting.key)},
                                    {"value", printable(without_paths(setting.value))},
                                    {"harmless", setting.harmless}});
  }
  for (const auto& [flow, data] : checkpoint.data) {
    manifest["data"][flow] = {
        {"items", data.items}, {"checksum", data.checksum}, {"contents", data.contents}};
  }
  for (const auto& [stem, tensors] : checkpoint.files) {
    const std::string name = stem + std::string(tensor_suffix);
    const bool may_share = !before.empty() && checkpoint.frozen.contains(stem);
    manifest["files"][name] =
        write_tensor_file(folder / name, tensors, ModelNote::of(checkpoint, stem).text(),
                          may_share ? before / name : "");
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

std::optional<Checkpoint> try_read_manifest(const std::filesystem::path& folder) {
  try {
    return read_checkpoint(folder, "");
  } catch (const DamagedCheckpoint&) {
    return std::nullopt;
  }
}

}  // namespace flowrun
