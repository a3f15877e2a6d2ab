#pragma once

#include <string>

#include "nodes/data/array_file.h"

namespace flowrun {

/// As float32, or int64 for whole numbers. Throws BadItem or IoError.
Tensor read_stored_array(FileCursor& file, const StoredArray& array);

/// A .npy file that a whole flow depends on, with at least one axis. Throws InputError.
Tensor read_table(const std::string& path);

}  // namespace flowrun
