#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

#include "runtime/codec.h"
#include "runtime/node.h"

namespace flowrun {

/// How a model's codes for a recording of some length are arranged. Without segments, the whole
/// recording counts as one.
struct CodeLayout {
  CodeLayout(const CodecFacts& facts, std::int64_t length, std::int64_t codebooks);

  [[nodiscard]] std::int64_t segments() const;
  [[nodiscard]] std::int64_t frames_of(std::int64_t segment) const;
  /// The sum of `measure(frames)` over the segments before that one.
  [[nodiscard]] std::int64_t sum_before(
      std::int64_t segment, const std::function<std::int64_t(std::int64_t)>& measure) const;
  [[nodiscard]] std::int64_t frames_before(std::int64_t segment) const;
  [[nodiscard]] std::int64_t frames() const { return frames_before(segments()); }
  [[nodiscard]] int bits() const;
  /// Takes on a model's own padding, if it has given more frames than the length has hops.
  void allow_frames(std::int64_t count);

  CodecFacts model;
  std::int64_t length;     ///< In samples of one channel.
  std::int64_t codebooks;  ///< In use.
  std::int64_t extra_frames = 0;
  /// The identity of the weights that made the codes; empty if a file does not tell.
  std::string codec;
};

/// Consecutive frames of one segment.
struct FrameSpan {
  std::int64_t segment = 0;
  std::int64_t first = 0;
  std::int64_t count = 0;
};

/// The option `model`, and the facts of the codec that it must name.
OptionSpec codec_option();
CodecFacts codec_of(const NodeSetup& setup);

/// A model's codes as int64 on the host. Throws InputError if they contradict its facts.
Tensor checked_codes(const Tensor& codes, const CodecFacts& model);

}  // namespace flowrun
