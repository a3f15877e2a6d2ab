#pragma once

#include "runtime/ports.h"

namespace flowrun {

/// The inputs `real` and `fake` of a loss or a metric.
struct Comparison {
  /// Throws InputError unless they are tensors of one shape and, where both are audio, one rate.
  explicit Comparison(const Ports& ports);

  /// The audio's rate. Throws InputError when neither input is audio.
  [[nodiscard]] std::int64_t rate() const;

  Tensor real;  ///< In float32, as is `fake`.
  Tensor fake;
  Lengths lengths;  ///< Of what is valid in both.
  AudioInfo audio;  ///< The rate of the one that is audio, and each item's `lengths`.
};

}  // namespace flowrun
