#include "runtime/safetensors.h"

#include <ATen/ATen.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <fstream>
#include <nlohmann/json.hpp>

#include "core/diagnostic.h"
#include "core/text.h"

namespace flowrun {
namespace {

static_assert(std::endian::native == std::endian::little, "safetensors files are little-endian");

constexpr std::size_t max_header_bytes = std::size_t{16} << 20U;
constexpr std::int64_t header_size_bytes = 8;

std::int64_t header_count(const nlohmann::json& number) {
  if (!number.is_number_unsigned()) throw InputError("a size or offset is no whole number from 0");
  return static_cast<std::int64_t>(std::min<std::uint64_t>(number.get<std::uint64_t>(), INT64_MAX));
}

/// Takes the array's bytes from `unclaimed`: entries that overlap could ask for any amount.
StoredArray find_entry_array(const nlohmann::json& entry, std::int64_t data_size,
                             std::int64_t& unclaimed) {
  const auto type_name = entry.at("dtype").get<std::string>();
  StoredArray array{.type = array_type(&ArrayType::safetensors, type_name).type};
  if (array.type == at::ScalarType::Undefined) array.unknown_type = type_name;
  if (!entry.at("shape").is_array()) throw InputError("its shape is no list");
  for (const nlohmann::json& size : entry.at("shape")) array.shape.push_back(header_count(size));
  check_stored_shape(array.shape);
  const std::int64_t begin = header_count(entry.at("data_offsets").at(0));
  const std::int64_t end = header_count(entry.at("data_offsets").at(1));
  if (end > data_size) throw InputError("its data lies past the end; the file is cut short");
  if (begin > end || (array.type != at::ScalarType::Undefined && end - begin != array.end()))
    throw InputError("its offsets do not fit its shape");
  if (end - begin > unclaimed) throw InputError("its data overlaps another tensor's");
  unclaimed -= end - begin;
  array.offset = begin;
  return array;
}

Tensor decode_tensor(const StoredArray& array, std::string_view file) {
  if (array.type == at::ScalarType::Undefined) {
    throw InputError(fmt::format("tensor '{}': unsupported dtype {}", printable(array.name),
                                 printable(array.unknown_type)));
  }
  const bool flags = array.type == at::kBool;
  const Tensor tensor = at::empty(array.shape, flags ? at::kByte : array.type);
  if (tensor.numel() > 0)
    std::memcpy(tensor.data_ptr(), file.data() + array.offset, tensor.nbytes());
  return flags ? tensor.ne(0) : tensor;
}

nlohmann::json parse_header(std::string_view text) {
  const auto refuse_nesting = [](int depth, nlohmann::json::parse_event_t, const nlohmann::json&) {
    if (depth > 4) throw InputError("its header is nested too deeply");
    return true;
  };
  auto header = nlohmann::json::parse(text, refuse_nesting, /*allow_exceptions=*/false);
  if (!header.is_object()) throw InputError("its header is no JSON object");
  return header;
}

std::uint64_t read_header_size(std::string_view bytes) {
  std::uint64_t header_size = 0;
  if (bytes.size() < sizeof header_size) throw InputError("it is too short to have a header");
  std::memcpy(&header_size, bytes.data(), sizeof header_size);
  if (header_size > max_header_bytes) {
    throw InputError(fmt::format("its header claims {} bytes, and the limit is {}", header_size,
                                 max_header_bytes));
  }
  return header_size;
}

[[noreturn]] void refuse_safetensors(const std::filesystem::path& file, const InputError& cause) {
  throw InputError(
      fmt::format("{} is no sound safetensors file: {}", printable(file.string()), cause.what()));
}

SafetensorsContents read_header(const std::filesystem::path& file) {
  std::ifstream stream(file, std::ios::binary);
  const std::int64_t size = std::max<std::int64_t>(0, stream.seekg(0, std::ios::end).tellg());
  const auto read = [&](std::int64_t offset, std::int64_t count) {
    std::string bytes(count, '\0');
    bytes.resize(stream.seekg(offset).read(bytes.data(), count).gcount());
    return bytes;
  };
  try {
    return find_safetensors_arrays(read, size);
  } catch (const InputError& error) {
    refuse_safetensors(file, error);
  }
}

}  // namespace

SafetensorsContents find_safetensors_arrays(const ReadAt& read, std::int64_t file_size) {
  const auto size = static_cast<std::int64_t>(read_header_size(read(0, header_size_bytes)));
  const std::int64_t data_start = header_size_bytes + size;
  if (data_start > file_size) throw InputError("its header is cut short");
  const nlohmann::json header = parse_header(read(header_size_bytes, size));
  std::int64_t unclaimed = file_size - data_start;
  SafetensorsContents contents;
  for (const auto& entry : header.items()) {
    if (entry.key() == "__metadata__") {
      for (const auto& note : entry.value().items()) {
        if (note.value().is_string()) contents.notes[note.key()] = note.value();
      }
      continue;
    }
    const std::string about = "tensor '" + printable(entry.key()) + "': ";
    try {
      contents.arrays.push_back(find_entry_array(entry.value(), file_size - data_start, unclaimed));
    } catch (const nlohmann::json::exception&) {
      throw InputError(about + "it needs a dtype, a shape and two data_offsets");
    } catch (const InputError& error) {
      throw InputError(about + error.what());
    }
    contents.arrays.back().name = entry.key();
    contents.arrays.back().offset += data_start;
  }
  return contents;
}

std::string place_in_safetensors(std::vector<StoredArray>& arrays,
                                 const std::map<std::string, std::string>& notes) {
  for (const StoredArray& array : arrays) {
    if (!array_type(array.type).safetensors.empty()) continue;
    throw std::invalid_argument(fmt::format("cannot store '{}', which has the type {}", array.name,
                                            c10::toString(array.type)));
  }
  nlohmann::json header = {{"__metadata__", notes}};
  // Wide types go first, so that every array is aligned for readers that map the file.
  std::int64_t end = 0;
  for (const std::size_t width : {8, 4, 2, 1}) {
    for (StoredArray& array : arrays) {
      if (c10::elementSize(array.type) != width) continue;
      array.offset = end;
      end = array.end();
      header[array.name] = {{"dtype", array_type(array.type).safetensors},
                            {"shape", array.shape},
                            {"data_offsets", {array.offset, end}}};
    }
  }
  std::string text = header.dump();
  text.resize((text.size() + 7) / 8 * 8, ' ');
  for (StoredArray& array : arrays) array.offset += header_size_bytes + std::ssize(text);
  const auto size = std::bit_cast<std::array<char, header_size_bytes>>(std::uint64_t{text.size()});
  return std::string(size.begin(), size.end()) + text;
}

void encode_safetensors(const TensorMap& tensors, const ByteSink& sink, std::string_view note) {
  std::vector<StoredArray> arrays;
  for (const auto& [name, tensor] : tensors)
    arrays.push_back({name, tensor.scalar_type(), tensor.sizes().vec()});
  std::map<std::string, std::string> notes = {{"format", "pt"}};
  if (!note.empty()) notes[safetensors_note_key] = note;
  sink(place_in_safetensors(arrays, notes));
  std::ranges::sort(arrays, {}, &StoredArray::offset);
  for (const StoredArray& array : arrays) {
    const Tensor dense = tensors.at(array.name).detach().cpu().contiguous();
    sink({static_cast<const char*>(dense.const_data_ptr()), dense.nbytes()});
  }
}

std::string encode_safetensors(const TensorMap& tensors, std::string_view note) {
  std::string bytes;
  encode_safetensors(tensors, [&](std::string_view piece) { bytes += piece; }, note);
  return bytes;
}

TensorMap decode_safetensors(std::string_view bytes) {
  const auto read = [&](std::int64_t offset, std::int64_t count) {
    return std::string(bytes.substr(offset, count));
  };
  TensorMap tensors;
  for (const StoredArray& array : find_safetensors_arrays(read, std::ssize(bytes)).arrays)
    tensors.emplace(array.name, decode_tensor(array, bytes));
  return tensors;
}

TensorMap read_safetensors(const std::filesystem::path& file) {
  try {
    return decode_safetensors(read_file(file));
  } catch (const InputError& error) {
    refuse_safetensors(file, error);
  }
}

std::vector<std::string> safetensors_names(const std::filesystem::path& file) {
  std::vector<std::string> names;
  for (const StoredArray& array : read_header(file).arrays) names.push_back(array.name);
  return names;
}

std::string safetensors_note(const std::filesystem::path& file) {
  return read_header(file).notes[safetensors_note_key];
}

}  // namespace flowrun
