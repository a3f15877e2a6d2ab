#include "nodes/io/npy.h"

#include <ATen/ATen.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <bit>

#include "core/diagnostic.h"
#include "runtime/stored_array.h"

namespace flowrun {
namespace {

static_assert(std::endian::native == std::endian::little);

std::string npy_type_code(at::ScalarType type) {
  const std::string_view code = array_type(type).npy;
  if (code.empty())
    throw InputError(fmt::format(".npy files cannot hold the type {}", c10::toString(type)));
  return fmt::format("{}{}", c10::elementSize(type) == 1 ? '|' : '<', code);
}

}  // namespace

std::string npy_header(at::ScalarType type, at::IntArrayRef shape, bool fortran_order) {
  constexpr std::string_view magic_and_version("\x93NUMPY\x01\x00", 8);
  constexpr std::size_t length_bytes = 2;
  constexpr std::size_t alignment = 64;
  constexpr std::size_t growing_axis_digits = 21;

  std::string text = fmt::format("{{'descr': '{}', 'fortran_order': {}, 'shape': ({}{}), }}",
                                 npy_type_code(type), fortran_order ? "True" : "False",
                                 fmt::join(shape, ", "), shape.size() == 1 ? "," : "");
  if (!shape.empty()) {
    const std::int64_t growing = fortran_order ? shape.back() : shape.front();
    text.append(growing_axis_digits - std::to_string(growing).size(), ' ');
  }
  const std::size_t unpadded = magic_and_version.size() + length_bytes + text.size() + 1;
  text.append(alignment - (unpadded % alignment), ' ').push_back('\n');

  std::string header(magic_and_version);
  header.push_back(static_cast<char>(text.size() % 256));
  header.push_back(static_cast<char>(text.size() / 256));
  return header + text;
}

std::string encode_npy(const Tensor& tensor) {
  const at::ScalarType type =
      tensor.scalar_type() == at::kBFloat16 ? at::kFloat : tensor.scalar_type();
  const Tensor plain = tensor.detach().to(at::kCPU, type).resolve_conj().resolve_neg().contiguous();
  std::string bytes = npy_header(type, plain.sizes(), /*fortran_order=*/false);
  if (plain.numel() > 0)
    bytes.append(static_cast<const char*>(plain.const_data_ptr()), plain.nbytes());
  return bytes;
}

std::string encode_npy_note(std::string_view note) {
  if (note.empty()) return {};
  return npy_header(at::kByte, {std::ssize(note)}, /*fortran_order=*/false).append(note);
}

}  // namespace flowrun
