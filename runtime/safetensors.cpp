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
constexpr std::size_t max_tensor_dimensions = 16;
constexpr std::uint64_t max_tensor_elements = std::uint64_t{1} << 48U;

using NamedType = std::pair<std::string_view, at::ScalarType>;
constexpr std::array<NamedType, 10> tensor_types{{{"F64", at::kDouble},
                                                  {"F32", at::kFloat},
                                                  {"F16", at::kHalf},
                                                  {"BF16", at::kBFloat16},
                                                  {"I64", at::kLong},
                                                  {"I32", at::kInt},
                                                  {"I16", at::kShort},
                                                  {"I8", at::kChar},
                                                  {"U8", at::kByte},
                                                  {"BOOL", at::kBool}}};

std::uint64_t header_count(const nlohmann::json& number) {
  if (!number.is_number_unsigned()) throw InputError("a size or offset is no whole number from 0");
  return number.get<std::uint64_t>();
}

/// Takes the tensor's bytes from `unclaimed`: entries that overlap could ask for any amount.
Tensor decode_tensor(const nlohmann::json& entry, std::string_view data, std::size_t& unclaimed) {
  const auto type_name = entry.at("dtype").get<std::string>();
  const auto* type = std::ranges::find(tensor_types, type_name, &NamedType::first);
  if (type == tensor_types.end()) throw InputError("unsupported dtype " + printable(type_name));

  const nlohmann::json& sizes = entry.at("shape");
  if (!sizes.is_array() || sizes.size() > max_tensor_dimensions) {
    throw InputError(fmt::format("its shape is no list of up to {} sizes", max_tensor_dimensions));
  }
  std::vector<std::int64_t> shape;
  std::uint64_t extent = 1;
  for (const nlohmann::json& size : sizes) {
    const std::uint64_t factor = std::max<std::uint64_t>(header_count(size), 1);
    if (factor > max_tensor_elements / extent) throw InputError("its shape is impossibly large");
    extent *= factor;
    shape.push_back(size.get<std::int64_t>());
  }
  const std::uint64_t size = c10::multiply_integers(shape) * c10::elementSize(type->second);
  const std::uint64_t begin = header_count(entry.at("data_offsets").at(0));
  const std::uint64_t end = header_count(entry.at("data_offsets").at(1));
  if (end > data.size()) throw InputError("its data lies past the end; the file is cut short");
  if (begin > end || end - begin != size) throw InputError("its offsets do not fit its shape");
  if (size > unclaimed) throw InputError("its data overlaps another tensor's");
  unclaimed -= size;

  const bool flags = type->second == at::kBool;
  const Tensor tensor = at::empty(shape, flags ? at::kByte : type->second);
  if (size > 0) std::memcpy(tensor.data_ptr(), data.data() + begin, size);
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

nlohmann::json read_header(const std::filesystem::path& file) {
  std::ifstream stream(file, std::ios::binary);
  const auto read = [&](std::size_t count) {
    std::string bytes(count, '\0');
    bytes.resize(stream.read(bytes.data(), std::ssize(bytes)).gcount());
    return bytes;
  };
  try {
    return parse_header(read(read_header_size(read(sizeof(std::uint64_t)))));
  } catch (const InputError& error) {
    refuse_safetensors(file, error);
  }
}

}  // namespace

void encode_safetensors(const TensorMap& tensors, const ByteSink& sink, std::string_view note) {
  // Wide types go first, so that every tensor is aligned for readers that map the file.
  std::vector<std::pair<std::string, Tensor>> ordered(tensors.begin(), tensors.end());
  std::ranges::stable_sort(ordered, std::greater{},
                           [](const auto& entry) { return entry.second.element_size(); });

  nlohmann::json header = {{"__metadata__", {{"format", "pt"}}}};
  if (!note.empty()) header["__metadata__"][safetensors_note_key] = note;
  std::size_t offset = 0;
  for (const auto& [name, tensor] : ordered) {
    const auto* type = std::ranges::find(tensor_types, tensor.scalar_type(), &NamedType::second);
    if (type == tensor_types.end()) {
      throw std::invalid_argument(fmt::format("cannot store '{}', which has the type {}", name,
                                              c10::toString(tensor.scalar_type())));
    }
    header[name] = {{"dtype", type->first},
                    {"shape", tensor.sizes().vec()},
                    {"data_offsets", {offset, offset + tensor.nbytes()}}};
    offset += tensor.nbytes();
  }
  std::string text = header.dump();
  text.resize((text.size() + 7) / 8 * 8, ' ');

  const auto length = std::bit_cast<std::array<char, 8>>(std::uint64_t{text.size()});
  sink({length.data(), length.size()});
  sink(text);
  for (const auto& [name, tensor] : ordered) {
    const Tensor dense = tensor.detach().cpu().contiguous();
    sink({static_cast<const char*>(dense.const_data_ptr()), dense.nbytes()});
  }
}

std::string encode_safetensors(const TensorMap& tensors, std::string_view note) {
  std::string bytes;
  encode_safetensors(tensors, [&](std::string_view piece) { bytes += piece; }, note);
  return bytes;
}

TensorMap decode_safetensors(std::string_view bytes) {
  const std::uint64_t header_size = read_header_size(bytes);
  bytes.remove_prefix(sizeof header_size);
  if (header_size > bytes.size()) throw InputError("its header is cut short");

  const nlohmann::json header = parse_header(bytes.substr(0, header_size));
  const std::string_view data = bytes.substr(header_size);
  std::size_t unclaimed = data.size();
  TensorMap tensors;
  for (const auto& entry : header.items()) {
    if (entry.key() == "__metadata__") continue;
    const std::string about = "tensor '" + printable(entry.key()) + "': ";
    try {
      tensors.emplace(entry.key(), decode_tensor(entry.value(), data, unclaimed));
    } catch (const nlohmann::json::exception&) {
      throw InputError(about + "it needs a dtype, a shape and two data_offsets");
    } catch (const InputError& error) {
      throw InputError(about + error.what());
    }
  }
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
  const nlohmann::json header = read_header(file);
  std::vector<std::string> names;
  for (const auto& entry : header.items()) {
    if (entry.key() != "__metadata__") names.push_back(entry.key());
  }
  return names;
}

std::string safetensors_note(const std::filesystem::path& file) {
  const nlohmann::json metadata = read_header(file)["__metadata__"];
  const auto note = metadata.find(safetensors_note_key);
  return note != metadata.end() && note->is_string() ? note->get<std::string>() : "";
}

}  // namespace flowrun
