#pragma once

#include <cstdint>
#include <vector>

#include "core/spec.h"
#include "runtime/value.h"

namespace flowrun {

/// A choice of library and filter. Results depend on the arguments alone, on any thread.
struct Resampler {
  enum class Engine { soxr, libsamplerate };
  enum class Quality { fast, high, best };

  Engine engine = Engine::soxr;
  Quality quality = Quality::high;

  /// The options `engine` and `quality`, for a node's declaration, and what they select.
  static OptionSpec engine_option();
  static OptionSpec quality_option();
  static Resampler from(const Options& options);

  /// `length` samples of [channels, samples] at another rate. The first sample keeps its place in
  /// time, and silence surrounds the input.
  [[nodiscard]] Tensor convert(const Tensor& samples, double from_rate, double to_rate,
                               std::int64_t length) const;

  /// One item at another rate, with its padding still silent.
  [[nodiscard]] Value convert(const Value& audio, std::int64_t rate) const;
};

/// How many samples last as long at `to_rate`; at least one.
std::int64_t resampled_length(std::int64_t length, std::int64_t from_rate, std::int64_t to_rate);

/// Input samples that the filters reach on either side. They make a whole number of output samples.
std::int64_t resampling_margin(std::int64_t from_rate, std::int64_t to_rate);

}  // namespace flowrun
