#pragma once

#include <cstdint>

#include "runtime/value.h"

// Filters on [channels, samples], which keep the length.
namespace flowrun {

/// The convolution with `response`, [1 or channels, taps], from its sample `delay` on.
Tensor convolved(const Tensor& samples, const Tensor& response, std::int64_t delay);

/// A Kaiser-windowed sinc without delay, which halves `cutoff`, in cycles a sample. It is flat up
/// to 0.9 times that, and 80 dB down from 1.1 times that.
Tensor low_passed(const Tensor& samples, double cutoff);

}  // namespace flowrun
