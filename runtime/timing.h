#pragma once

#include <cmath>
#include <cstdint>
#include <limits>

namespace flowrun {

/// How the output of a layer or a network follows its input along the last axis: its stride and its
/// receptive field. The default is that of an elementwise function.
struct Timing {
  static constexpr double unbounded = std::numeric_limits<double>::infinity();

  /// Each `stride` frames of the input give `upsampling` frames of the output.
  std::int64_t stride = 1;
  std::int64_t upsampling = 1;
  /// How many input frames an output reads before, and after, those that it stands for.
  double past = 0;
  double future = 0;
  /// Its padding may mirror the signal's start, so the first outputs wait for `past` more frames.
  bool mirrors = true;

  /// Every output may depend on every input.
  static Timing global() { return {.past = unbounded, .future = unbounded}; }
  /// Windows of `span` frames, the first of which starts `left` frames before the input.
  static Timing window(std::int64_t span, std::int64_t stride, std::int64_t left);

  /// That of this one followed by `next`.
  [[nodiscard]] Timing then(const Timing& next) const;
  /// That of two branches of one rate whose outputs are joined.
  [[nodiscard]] Timing beside(const Timing& other) const;

  [[nodiscard]] bool bounded() const { return std::isfinite(past + future); }
  /// The whole input frames that a period's outputs wait for after it has ended.
  [[nodiscard]] double lookahead() const;
  /// The input frames that must arrive before the first output can be given.
  [[nodiscard]] double latency() const { return static_cast<double>(stride) + lookahead(); }
  [[nodiscard]] bool waits_at_start() const { return mirrors && past > 0; }
};

}  // namespace flowrun
