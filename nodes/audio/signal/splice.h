#pragma once

#include <cstdint>

#include "runtime/value.h"

// Replaces a span of [channels, samples] and keeps every other sample.
namespace flowrun {

/// The samples from `first` up to `end`.
struct SampleSpan {
  std::int64_t first = 0;
  std::int64_t end = 0;

  [[nodiscard]] std::int64_t size() const { return end - first; }
  [[nodiscard]] Tensor within(const Tensor& samples) const { return samples.slice(1, first, end); }
};

/// The recording with mirror images of its neighbours in the span, which may reach past its end.
/// Unlike silence they have the recording's level, and join it without a step.
Tensor with_span_bridged(const Tensor& samples, const SampleSpan& span);

/// `bridged` with the span of `fresh`, at the level of the audio around it as far as full scale
/// allows. The fades lie within the span.
Tensor spliced(const Tensor& bridged, const Tensor& fresh, const SampleSpan& span,
               std::int64_t rate);

}  // namespace flowrun
