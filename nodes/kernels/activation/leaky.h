#pragma once

#include <limits>

namespace flowrun::kernels {

/// A leaky ReLU whose result is then kept within ±`limit`. By default it changes nothing.
struct Leaky {
  float slope = 1;  ///< Not negative, so that the result tells the gradient.
  float limit =
      std::numeric_limits<float>::quiet_NaN();  ///< NaN for none, as nothing compares to it.
};

}  // namespace flowrun::kernels
