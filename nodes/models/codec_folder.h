#pragma once

#include <nlohmann/json_fwd.hpp>

#include "nodes/models/hugging_face.h"
#include "nodes/output/exporter.h"

// Writes the built-in codecs as transformers keeps them.
namespace flowrun::transformers {

using WriteFolder = void (*)(const std::filesystem::path& folder, const Options& options,
                             const TensorMap& tensors);

/// Its `write` reads the folder back through the type's WeightFormat, and compares the two models.
/// `check` throws InputError for a model that transformers cannot express.
Exporter codec_exporter(const std::string& model_type, WriteFolder write,
                        void (*check)(const Options&) = nullptr);

/// `config` with the options that `keys` name, the tensors, and the settings of that feature
/// extractor.
void write_codec_folder(const std::filesystem::path& folder, nlohmann::json config,
                        const ConfigKeys& keys, const Options& options, const TensorMap& tensors,
                        const nlohmann::json& preprocessor);

/// With each pair of `weight_g` and `weight_v` as one `weight`.
TensorMap with_weight_norm_folded(const TensorMap& tensors);

/// All tensors of a folder, with weight norm spelled as ours is. Throws InputError.
TensorMap tensors_in(const std::filesystem::path& folder);

}  // namespace flowrun::transformers
