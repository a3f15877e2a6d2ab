#pragma once

#include <string>
#include <string_view>

#include "runtime/value.h"

// NumPy's .npy format, version 1.0.
namespace flowrun {

/// What precedes the elements. Its length does not depend on the size of the slowest axis (the
/// first, or the last in Fortran order), so a file can grow and have its header rewritten. Throws
/// InputError for a type that NumPy lacks.
std::string npy_header(at::ScalarType type, at::IntArrayRef shape, bool fortran_order);

/// The bytes of a whole file, in C order. bfloat16 becomes float32.
std::string encode_npy(const Tensor& tensor);

/// A note as one more array, of bytes, to put after a file's own. NumPy reads only the first.
std::string encode_npy_note(std::string_view note);

}  // namespace flowrun
