#pragma once

#include <filesystem>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "core/diagnostic.h"
#include "core/literal.h"

// What the folders of all of transformers' models have in common.
namespace flowrun::transformers {

inline constexpr const char* config_name = "config.json";
inline constexpr const char* weights_name = "model.safetensors";

/// Where a folder says how to prepare the model's input: alone, or as a part of a processor.
inline constexpr const char* preprocessor_name = "preprocessor_config.json";
inline constexpr const char* processor_name = "processor_config.json";

/// Pairs of a config's key and our option.
using ConfigKeys = std::vector<std::pair<std::string, std::string>>;

/// Gives no object if the text is malformed.
nlohmann::json parse_config(const std::string& text);

/// The `model_type` of a folder's config; empty if there is none.
std::string model_type_in(const std::filesystem::path& folder);

/// The settings of a folder's feature extractor; null if it has none. Throws InputError.
nlohmann::json preprocessor_in(const std::filesystem::path& folder);

/// Puts the keys that the config has into a table of our options.
void copy_keys(const nlohmann::json& config, const ConfigKeys& keys, Literal& options);

/// The one file of weights, or its shards. Throws InputError if there is none.
std::vector<std::filesystem::path> weight_files(const std::filesystem::path& folder);

/// Replaces the first `from` in a tensor's name.
void rename_part(std::string& name, std::string_view from, std::string_view to);

/// Spells weight norm's tensors `weight_g` and `weight_v`, whichever version of PyTorch saved them.
void rename_weight_norm(std::string& name);

[[noreturn]] void refuse_folder(const std::filesystem::path& folder, const InputError& cause);

template <class Read>
auto naming_folder(const std::filesystem::path& folder, const Read& read) {
  try {
    return read();
  } catch (const InputError& error) {
    refuse_folder(folder, error);
  }
}

}  // namespace flowrun::transformers
