#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "runtime/model.h"

namespace flowrun {

/// How to run layers over a signal that arrives piece by piece. If no output depends on inputs more
/// than `context` frames away, the result is that of the whole signal.
struct Windows {
  std::int64_t input_frame = 1;   ///< The samples in a frame of the input.
  std::int64_t output_frame = 1;  ///< And in one of the output.
  std::int64_t context = 1;
};

/// The outputs that this piece completes, or an undefined tensor if there are none yet. `piece` may
/// be undefined too. What must wait stays in the stream's memory, under names that start with
/// `key`.
Tensor run_in_windows(const std::function<Tensor(const Tensor&)>& layers, const Windows& windows,
                      const Tensor& piece, Stream& stream, const std::string& key);

/// Joins along the last axis. Either may be undefined.
Tensor appended(const Tensor& signal, const Tensor& more);

}  // namespace flowrun
