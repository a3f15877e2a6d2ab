#include "nodes/io/array_file.h"

#include <algorithm>
#include <cstring>
#include <nlohmann/json.hpp>

#include "core/diagnostic.h"
#include "core/text.h"
#include "runtime/node.h"

namespace flowrun {
namespace {

constexpr std::int64_t longest_npy_header = 1 << 16;

std::string read_npy_header(FileCursor& file, std::int64_t size_offset, std::int64_t size_bytes) {
  const std::string bytes = file.bytes_at(size_offset, size_bytes);
  std::uint64_t size = 0;
  std::memcpy(&size, bytes.data(), bytes.size());
  if (size > longest_npy_header) throw BadItem("malformed: its header is too long");
  std::string header = file.bytes_at(size_offset + size_bytes, static_cast<std::int64_t>(size));
  if (header.empty() || header.size() < size) throw BadItem("truncated: it ends inside a header");
  return header;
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

void check_array_is_usable(const StoredArray& array) {
  if (array.type == at::ScalarType::Undefined)
    throw BadItem("it holds the unsupported type " + in_quotes(array.unknown_type));
  if (at::isComplexType(array.type))
    throw BadItem("it holds the unsupported type of complex numbers");
  if (array.elements() == 0) throw BadItem("it holds an empty array");
}

StoredArray find_npy_array(FileCursor& file, std::int64_t start) {
  const std::string magic = file.bytes_at(start, 8);
  if (magic.size() < 8 || !magic.starts_with("\x93NUMPY"))
    throw BadItem("malformed: no .npy header");
  const std::int64_t size_bytes = magic[6] == 1 ? 2 : 4;
  const std::string text = read_npy_header(file, start + 8, size_bytes);
  try {
    const auto header = nlohmann::json::parse(npy_header_as_json(text));
    const auto code = header.at("descr").get<std::string>();
    const std::size_t letter = std::min(code.find_first_not_of("<>|="), code.size());
    StoredArray array{.type = array_type(&ArrayType::npy, code.substr(letter)).type,
                      .shape = header.at("shape").get<std::vector<std::int64_t>>(),
                      .offset = start + 8 + size_bytes + std::ssize(text),
                      .fortran_order = header.at("fortran_order"),
                      .big_endian = code.starts_with('>'),
                      .unknown_type = code};
    check_stored_shape(array.shape);
    check_array_is_usable(array);
    if (array.end() > file.size()) throw BadItem("truncated: an array ends early");
    return array;
  } catch (const InputError& error) {
    throw BadItem(std::string("malformed: ") + error.what());
  } catch (const nlohmann::json::exception&) {
    throw BadItem("malformed: its .npy header describes no plain array");
  }
}

std::string find_npy_note(FileCursor& file, std::int64_t start) {
  if (start >= file.size()) return {};
  try {
    const StoredArray array = find_npy_array(file, start);
    if (array.type != at::kByte || array.elements() > longest_npy_header) return {};
    return file.bytes_at(array.offset, array.elements());
  } catch (const BadItem&) {
    return {};
  }
}

SafetensorsContents find_safetensors_arrays(FileCursor& file) {
  const auto read = [&](std::int64_t offset, std::int64_t count) {
    return file.bytes_at(offset, count);
  };
  try {
    return find_safetensors_arrays(read, file.size());
  } catch (const InputError& error) {
    throw BadItem(std::string("truncated or malformed: ") + error.what());
  }
}

}  // namespace flowrun
