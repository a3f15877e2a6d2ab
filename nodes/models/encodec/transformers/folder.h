#pragma once

#include <filesystem>

#include "core/options.h"
#include "runtime/value.h"

// A folder that transformers' EncodecModel saves and loads. Reading throws InputError.
namespace flowrun::transformers {

/// Whether its config.json is an EncodecModel's, or too damaged to tell.
bool is_encodec_folder(const std::filesystem::path& folder);

/// A table of options of the `encodec` model.
Literal read_options(const std::filesystem::path& folder);
/// Under our names.
TensorMap read_tensors(const std::filesystem::path& folder);

/// Fills an existing folder from one of our models.
void write_folder(const std::filesystem::path& folder, const Options& options,
                  const TensorMap& tensors);

}  // namespace flowrun::transformers
