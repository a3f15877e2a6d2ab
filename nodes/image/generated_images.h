#pragma once

#include <string>
#include <vector>

#include "runtime/value.h"

// Images that are computed instead of read, so that a graph runs without any data.
namespace flowrun {

/// Such as "images/stripes/007": the folder is the class.
std::vector<std::string> generated_image_names();

/// Bytes [3, 64, 64]. Throws BadItem for a name that is not one of those.
Tensor generated_image(const std::string& name);

}  // namespace flowrun
