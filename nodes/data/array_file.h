#pragma once

#include <map>
#include <string>
#include <vector>

#include "nodes/data/input_file.h"
#include "runtime/value.h"

// Where the arrays of a .npy or .safetensors file lie, for reading or writing a part of one. Only
// the common types of integers and floats are known. A bad file throws BadItem.
namespace flowrun {

struct StoredArray {
  std::string name;
  at::ScalarType type = at::kFloat;
  std::vector<std::int64_t> shape;
  std::int64_t offset = 0;
  bool fortran_order = false;

  [[nodiscard]] std::int64_t elements() const;
  [[nodiscard]] std::int64_t offset_of(std::int64_t element) const;
  [[nodiscard]] std::int64_t end() const { return offset_of(elements()); }
};

/// The array whose header starts there.
StoredArray find_npy_array(FileCursor& file, std::int64_t start);

/// What `encode_npy_note` put there; empty if anything else, or nothing, follows.
std::string find_npy_note(FileCursor& file, std::int64_t start);

struct SafetensorsContents {
  std::vector<StoredArray> arrays;
  std::map<std::string, std::string> notes;
};

SafetensorsContents find_safetensors_arrays(FileCursor& file);

/// Sets the arrays' offsets, and returns the header that goes before them.
std::string place_in_safetensors(std::vector<StoredArray>& arrays,
                                 const std::map<std::string, std::string>& notes);

}  // namespace flowrun
