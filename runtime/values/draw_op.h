#pragma once

#include <cstdint>

#include "runtime/value.h"
#include "runtime/values/draws.h"

namespace flowrun {

/// Fills a contiguous float32 [rows, size] on its own device. `streams` has the stream of each row,
/// or is undefined where that is the row's index. A device module implements the operator
/// flowrun::draw_ for its own tensors.
void draw_into(const Tensor& rows, const Tensor& streams, std::uint64_t key,
               const draws::Distribution& from);

/// Throws if a few draws on the device are not the CPU's.
void check_draws(at::Device device);

}  // namespace flowrun
