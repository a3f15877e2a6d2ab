#pragma once

#include <vector>

#include "runtime/batch_share.h"

namespace flowrun {

/// Replaces the gradients and their loss by those of the whole batch, in one exchange for each
/// type of parameter. All gradients are defined afterwards; the result has a number for each
/// parameter, which is 0 if no rank had a gradient for it.
Tensor all_reduce_gradients(std::vector<Tensor>& gradients, Tensor& loss,
                         const std::vector<Tensor>& parameters, const BatchShare& share);

}  // namespace flowrun
