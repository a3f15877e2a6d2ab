#pragma once

#include <cstdint>
#include <optional>

#include "runtime/value.h"

namespace flowrun {

/// Short-time objective intelligibility (Taal et al., 2011) of the mean of the channels of
/// [channels, samples]. Nothing if `real` has less than about 0.4 s that is not silent.
std::optional<double> stoi(const Tensor& real, const Tensor& fake, std::int64_t rate);

}  // namespace flowrun
