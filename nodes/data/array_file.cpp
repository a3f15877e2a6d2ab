#include "nodes/data/array_file.h"

#include <c10/util/accumulate.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <nlohmann/json.hpp>

#include "core/text.h"
#include "runtime/node.h"

namespace flowrun {
namespace {

struct ArrayType {
  at::ScalarType type;
  std::string_view npy;
  std::string_view safetensors;
};

constexpr std::array<ArrayType, 8> array_types = {{{at::kByte, "|u1", "U8"},
                                                   {at::kShort, "<i2", "I16"},
                                                   {at::kUInt16, "<u2", "U16"},
                                                   {at::kInt, "<i4", "I32"},
                                                   {at::kLong, "<i8", "I64"},
                                                   {at::kHalf, "<f2", "F16"},
                                                   {at::kFloat, "<f4", "F32"},
                                                   {at::kDouble, "<f8", "F64"}}};
constexpr std::int64_t longest_array_header = 1 << 16;
constexpr std::int64_t safetensors_size_bytes = 8;

at::ScalarType array_type_named(const std::string& name, std::string_view ArrayType::* format) {
  const auto* found = std::ranges::find(array_types, name, format);
  if (found == array_types.end()) throw BadItem("it holds the unsupported type " + in_quotes(name));
  return found->type;
}

std::string read_array_header(FileCursor& file, std::int64_t size_offset, std::int64_t size_bytes) {
  const std::string bytes = file.bytes_at(size_offset, size_bytes);
  std::uint64_t size = 0;
  std::memcpy(&size, bytes.data(), bytes.size());
  if (size > longest_array_header) throw BadItem("malformed: its header is too long");
  std::string header = file.bytes_at(size_offset + size_bytes, static_cast<std::int64_t>(size));
  if (header.empty() || header.size() < size) throw BadItem("truncated: it ends inside a header");
  return header;
}

void check_array_fits(const StoredArray& array, const FileCursor& file) {
  auto bytes = static_cast<double>(c10::elementSize(array.type));
  for (const std::int64_t size : array.shape) {
    if (size < 1) throw BadItem("it holds an empty array");
    bytes *= static_cast<double>(size);
  }
  if (array.offset < 0 ||
      static_cast<double>(array.offset) + bytes > static_cast<double>(file.size()))
    throw BadItem("truncated: an array ends early");
}

/// A header is a Python dict of a text, a flag and a tuple, which is JSON but for its spelling.
std::string npy_header_as_json(const std::string& header) {
  constexpr std::string_view python = "'()TF";
  constexpr std::string_view ours = R"("[]tf)";
  std::string json;
  for (const char c : header) {
    if ((c == ')' || c == '}') && json.ends_with(',')) json.pop_back();
    if (c != ' ') json += python.find(c) == std::string_view::npos ? c : ours[python.find(c)];
  }
  return json;
}

}  // namespace

std::int64_t StoredArray::elements() const { return c10::multiply_integers(shape); }

std::int64_t StoredArray::offset_of(std::int64_t element) const {
  return offset + (element * static_cast<std::int64_t>(c10::elementSize(type)));
}

StoredArray find_npy_array(FileCursor& file, std::int64_t start) {
  const std::string magic = file.bytes_at(start, 8);
  if (magic.size() < 8 || !magic.starts_with("\x93NUMPY"))
    throw BadItem("malformed: no .npy header");
  const std::int64_t size_bytes = magic[6] == 1 ? 2 : 4;
  const std::string text = read_array_header(file, start + 8, size_bytes);
  try {
    const auto header = nlohmann::json::parse(npy_header_as_json(text));
    StoredArray array{.type = array_type_named(header.at("descr"), &ArrayType::npy),
                      .shape = header.at("shape").get<std::vector<std::int64_t>>(),
                      .offset = start + 8 + size_bytes + std::ssize(text),
                      .fortran_order = header.at("fortran_order")};
    check_array_fits(array, file);
    return array;
  } catch (const nlohmann::json::exception&) {
    throw BadItem("malformed: its .npy header describes no plain array");
  }
}

std::string find_npy_note(FileCursor& file, std::int64_t start) {
  if (start >= file.size()) return {};
  try {
    const StoredArray array = find_npy_array(file, start);
    if (array.type != at::kByte || array.elements() > longest_array_header) return {};
    return file.bytes_at(array.offset, array.elements());
  } catch (const BadItem&) {
    return {};
  }
}

SafetensorsContents find_safetensors_arrays(FileCursor& file) {
  const std::string text = read_array_header(file, 0, safetensors_size_bytes);
  SafetensorsContents contents;
  try {
    const auto header = nlohmann::json::parse(text);
    for (const auto& entry : header.items()) {
      if (entry.key() == "__metadata__") {
        entry.value().get_to(contents.notes);
        continue;
      }
      StoredArray array{
          .name = entry.key(),
          .type = array_type_named(entry.value().at("dtype"), &ArrayType::safetensors),
          .shape = entry.value().at("shape").get<std::vector<std::int64_t>>(),
          .offset = entry.value().at("data_offsets").at(0)};
      check_array_fits(array, file);
      array.offset += safetensors_size_bytes + std::ssize(text);
      check_array_fits(array, file);
      contents.arrays.push_back(std::move(array));
    }
  } catch (const nlohmann::json::exception&) {
    throw BadItem("malformed: its header is not that of a .safetensors file");
  }
  return contents;
}

std::string place_in_safetensors(std::vector<StoredArray>& arrays,
                                 const std::map<std::string, std::string>& notes) {
  nlohmann::json header = {{"__metadata__", notes}};
  // Wide types go first, so that every array is aligned.
  std::int64_t end = 0;
  for (const std::size_t width : {8, 4, 2, 1}) {
    for (StoredArray& array : arrays) {
      if (c10::elementSize(array.type) != width) continue;
      array.offset = end;
      end = array.end();
      header[array.name] = {
          {"dtype", std::ranges::find(array_types, array.type, &ArrayType::type)->safetensors},
          {"shape", array.shape},
          {"data_offsets", {array.offset, end}}};
    }
  }
  std::string text = header.dump();
  text.resize((text.size() + 7) / 8 * 8, ' ');
  for (StoredArray& array : arrays) array.offset += safetensors_size_bytes + std::ssize(text);
  const auto size = std::bit_cast<std::array<char, 8>>(std::uint64_t{text.size()});
  return std::string(size.begin(), size.end()) + text;
}

}  // namespace flowrun
