#pragma once

#include <string>

#include "nodes/io/input_file.h"
#include "runtime/safetensors.h"
#include "runtime/stored_array.h"

// Finds the arrays of an item's .npy or .safetensors file. A bad file throws BadItem.
namespace flowrun {

/// The array whose header starts there.
StoredArray find_npy_array(FileCursor& file, std::int64_t start);

/// What `encode_npy_note` put there; empty if anything else, or nothing, follows.
std::string find_npy_note(FileCursor& file, std::int64_t start);

SafetensorsContents find_safetensors_arrays(FileCursor& file);

/// Throws for an array that is empty or holds no real numbers.
void check_array_is_usable(const StoredArray& array);

}  // namespace flowrun
