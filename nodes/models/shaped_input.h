#pragma once

#include <cstdint>
#include <string_view>

#include "runtime/ports.h"

namespace flowrun {

/// The tensor at a port. Throws InputError unless it has this shape, in which -1 is any size.
Tensor shaped_input(const Ports& ports, std::string_view port, at::IntArrayRef shape);

/// One number for each item of `like`, on its device, from that or from one number for all.
Tensor per_item_input(const Ports& ports, std::string_view port, const Tensor& like);

}  // namespace flowrun
