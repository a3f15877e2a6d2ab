#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/files.h"
#include "runtime/stored_array.h"
#include "runtime/value.h"

namespace flowrun {

/// The bytes of a safetensors file. Equal tensors give equal bytes, whatever their strides.
/// A `note` goes into its metadata, which other readers pass over.
void encode_safetensors(const TensorMap& tensors, const ByteSink& sink, std::string_view note = {});
std::string encode_safetensors(const TensorMap& tensors, std::string_view note = {});

inline constexpr const char* safetensors_note_key = "flowrun";

/// Throws InputError with the cause when the bytes are no sound safetensors file.
TensorMap decode_safetensors(std::string_view bytes);

TensorMap read_safetensors(const std::filesystem::path& file);

struct SafetensorsContents {
  std::vector<StoredArray> arrays;  ///< All lie within the file.
  std::map<std::string, std::string> notes;
};

/// Gives fewer bytes at the end of the file.
using ReadAt = std::function<std::string(std::int64_t offset, std::int64_t count)>;

/// Reads only the header. Throws InputError.
SafetensorsContents find_safetensors_arrays(const ReadAt& read, std::int64_t file_size);

/// Sets the arrays' offsets, and returns the header that goes before them.
std::string place_in_safetensors(std::vector<StoredArray>& arrays,
                                 const std::map<std::string, std::string>& notes);

/// These read only the header.
std::vector<std::string> safetensors_names(const std::filesystem::path& file);
std::string safetensors_note(const std::filesystem::path& file);

}  // namespace flowrun
