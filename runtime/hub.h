#pragma once

#include <filesystem>
#include <set>
#include <string>
#include <string_view>
#include <vector>

// Models of the Hugging Face hub, in the cache that its own clients use.
namespace flowrun {

inline constexpr std::string_view hub_prefix = "hf:";

/// A further file that some models must not be used without, if their repository has it.
struct HubCompanion {
  bool (*concerns)(const std::filesystem::path& snapshot);
  std::vector<std::string_view> names;  ///< The first that exists is the one.
};

/// One of these at namespace scope makes `hub_snapshot` look for the file.
struct RegisterHubCompanion {
  explicit RegisterHubCompanion(HubCompanion (*describe)()) noexcept;
};

/// The cached folder of "owner/name" or "owner/name@revision" that holds config.json,
/// model.safetensors or its shards, and their companions. Without one it downloads those if it
/// `may`, and else gives an empty path. Throws InputError.
std::filesystem::path hub_snapshot(std::string_view name, bool may_download);

/// The files that a model's index of shards names; none if its folder has no sound index.
std::set<std::string> shards_in(const std::filesystem::path& folder);

/// Another file of such a model, which is downloaded if it is not in the cache.
std::filesystem::path hub_file(std::string_view name, std::string_view file);

}  // namespace flowrun
