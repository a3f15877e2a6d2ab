#pragma once

#include <vector>

#include "runtime/value.h"

namespace flowrun {

// Arithmetic on lists that have a gradient for each parameter, undefined where it was not used.
// Each function takes a few launches, however long the list is. It works in place on the gradients
// that nothing else holds, so a list that is moved in needs no second set.

/// `like` gives the type and the device where no gradient is defined.
Tensor total_norm(const std::vector<Tensor>& gradients, const Tensor& like);

std::vector<Tensor> divided(std::vector<Tensor> gradients, double divisor);

/// At least one gradient is defined.
std::vector<Tensor> multiplied(std::vector<Tensor> gradients, const Tensor& factor);

/// Zeros in their place unless `keep`, a flag on their device, is true.
std::vector<Tensor> zeroed_unless(std::vector<Tensor> gradients, const Tensor& keep);

void add_gradients(std::vector<Tensor>& sums, const std::vector<Tensor>& gradients);

}  // namespace flowrun
