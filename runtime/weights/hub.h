#pragma once

#include <filesystem>
#include <string_view>

// Models of the Hugging Face hub, in the cache that its own clients use.
namespace flowrun {

inline constexpr std::string_view hub_prefix = "hf:";

/// The cached folder of "owner/name" or "owner/name@revision" that holds config.json and
/// model.safetensors. Without one it downloads those if it `may`, and else gives an empty path.
/// Throws InputError.
std::filesystem::path hub_snapshot(std::string_view name, bool may_download);

/// Another file of such a model, which is downloaded if it is not in the cache.
std::filesystem::path hub_file(std::string_view name, std::string_view file);

}  // namespace flowrun
