#include "runtime/stored_array.h"

#include <c10/util/accumulate.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "core/diagnostic.h"

namespace flowrun {
namespace {

constexpr std::array<ArrayType, 16> array_types = {{{at::kBool, "b1", "BOOL"},
                                                    {at::kByte, "u1", "U8"},
                                                    {at::kUInt16, "u2", "U16"},
                                                    {at::kUInt32, "u4", "U32"},
                                                    {at::kUInt64, "u8", "U64"},
                                                    {at::kChar, "i1", "I8"},
                                                    {at::kShort, "i2", "I16"},
                                                    {at::kInt, "i4", "I32"},
                                                    {at::kLong, "i8", "I64"},
                                                    {at::kBFloat16, "", "BF16"},
                                                    {at::kHalf, "f2", "F16"},
                                                    {at::kFloat, "f4", "F32"},
                                                    {at::kDouble, "f8", "F64"},
                                                    {at::kComplexFloat, "c8", ""},
                                                    {at::kComplexDouble, "c16", ""},
                                                    {at::ScalarType::Undefined, "", ""}}};

}  // namespace

const ArrayType& array_type(at::ScalarType type) {
  return *std::ranges::find(array_types.begin(), array_types.end() - 1, type, &ArrayType::type);
}

const ArrayType& array_type(std::string_view ArrayType::* format, std::string_view name) {
  if (name.empty()) return array_types.back();
  return *std::ranges::find(array_types.begin(), array_types.end() - 1, name, format);
}

std::int64_t StoredArray::elements() const { return c10::multiply_integers(shape); }

std::int64_t StoredArray::offset_of(std::int64_t element) const {
  return offset + (element * static_cast<std::int64_t>(c10::elementSize(type)));
}

void check_stored_shape(std::span<const std::int64_t> shape) {
  constexpr std::size_t most_axes = 16;
  constexpr std::int64_t most_elements = std::int64_t{1} << 48U;
  if (shape.size() > most_axes)
    throw InputError(fmt::format("its shape is no list of up to {} sizes", most_axes));
  std::int64_t extent = 1;
  for (const std::int64_t size : shape) {
    if (size < 0 || size > most_elements / extent)
      throw InputError("its shape is impossibly large");
    extent *= std::max<std::int64_t>(size, 1);
  }
}

}  // namespace flowrun
