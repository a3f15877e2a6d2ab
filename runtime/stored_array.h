#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/value.h"

namespace flowrun {

/// A type of numbers, and what the two formats call it. The name is empty in one that lacks it.
struct ArrayType {
  at::ScalarType type;
  std::string_view npy;  ///< Without the mark for the order of bytes.
  std::string_view safetensors;
};

/// Each gives the type Undefined, without names, for what neither format has.
const ArrayType& array_type(at::ScalarType type);
const ArrayType& array_type(std::string_view ArrayType::* format, std::string_view name);

/// Where an array of a .npy or .safetensors file lies, for reading or writing a part of it.
struct StoredArray {
  std::string name;
  at::ScalarType type = at::kFloat;
  std::vector<std::int64_t> shape;
  std::int64_t offset = 0;
  bool fortran_order = false;
  bool big_endian = false;
  std::string unknown_type = {};  ///< Its name in the file, if `type` is Undefined.

  [[nodiscard]] std::int64_t elements() const;
  [[nodiscard]] std::int64_t offset_of(std::int64_t element) const;
  [[nodiscard]] std::int64_t end() const { return offset_of(elements()); }
};

/// Throws InputError for a shape that no file can hold.
void check_stored_shape(std::span<const std::int64_t> shape);

}  // namespace flowrun
