#pragma once

#include <vector>

#include "core/options.h"
#include "runtime/model.h"

namespace flowrun {

/// What an optimizer's `lr_scales` and `lr_by_depth` multiply each parameter's learning rate by.
/// Throws InputError for a part that holds no parameter.
std::vector<double> lr_scales(const Options& options, const std::vector<ModelTensor>& parameters);

}  // namespace flowrun
