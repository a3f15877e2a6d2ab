#pragma once

#include <cstdint>

#include "runtime/batch_share.h"
#include "runtime/value.h"

namespace flowrun {

/// Appends to [batch, channels, ...] a channel that tells how much the items of a group differ,
/// which lets a discriminator see that a generator repeats itself. Of n groups, group i has the
/// items i, i + n and so on of all ranks' batch. Throws InputError if the groups do not come out
/// even.
Tensor with_batch_deviation(const Tensor& input, std::int64_t group_size,
                            const BatchShare& share = BatchShare::whole());

}  // namespace flowrun
