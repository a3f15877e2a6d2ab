#pragma once

#include <string>

#include "nodes/io/array_file.h"

namespace flowrun {

/// As float32, or int64 for whole numbers. Throws BadItem or IoError.
Tensor read_stored_array(FileCursor& file, const StoredArray& array);

/// Some elements in the order of the file, in the same way.
Tensor read_stored_elements(FileCursor& file, const StoredArray& array, std::int64_t first,
                            std::int64_t count);

/// A .npy file that a whole flow depends on, with at least one axis. Throws InputError.
Tensor read_table(const std::string& path);

}  // namespace flowrun
