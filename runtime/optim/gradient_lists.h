#pragma once

#include <vector>

#include "runtime/value.h"

namespace flowrun {

// Arithmetic on lists that have a gradient for each parameter, undefined where it was not used.
// Each function takes a few launches, however long the list is.

/// `like` gives the type and the device where no gradient is defined.
Tensor total_norm(const std::vector<Tensor>& gradients, const Tensor& like);

std::vector<Tensor> divided(std::vector<Tensor> gradients, double divisor);

/// Zeros in their place unless `keep`, a flag on their device, is true.
std::vector<Tensor> zeroed_unless(std::vector<Tensor> gradients, const Tensor& keep);

/// Never in place: autograd may hand one tensor to several parameters.
void add_gradients(std::vector<Tensor>& sums, const std::vector<Tensor>& gradients);

}  // namespace flowrun
