#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/files.h"
#include "runtime/value.h"

namespace flowrun {

/// The bytes of a safetensors file. Equal tensors give equal bytes, whatever their strides.
void encode_safetensors(const TensorMap& tensors, const ByteSink& sink);
std::string encode_safetensors(const TensorMap& tensors);

/// Throws InputError with the cause when the bytes are no sound safetensors file.
TensorMap decode_safetensors(std::string_view bytes);

TensorMap read_safetensors(const std::filesystem::path& file);

/// Reads only the header.
std::vector<std::string> safetensors_names(const std::filesystem::path& file);

}  // namespace flowrun
