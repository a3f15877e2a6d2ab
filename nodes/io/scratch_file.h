#pragma once

#include "nodes/io/input_file.h"

namespace flowrun {

/// It has no name, so it is gone once it is closed, even after a crash.
std::shared_ptr<const InputFile> make_scratch_file();

/// Appends to one. Throws IoError.
void write_scratch_file(const InputFile& file, std::string_view bytes);

}  // namespace flowrun
