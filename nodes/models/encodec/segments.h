#pragma once

#include <cstdint>
#include <vector>

#include "runtime/layer.h"

namespace flowrun {

/// How audio is cut into overlapping pieces that are coded one by one; in samples.
struct Segments {
  std::int64_t length = 0;
  std::int64_t stride = 0;

  /// One piece for each multiple of `stride` in the audio. The last ones may be short.
  [[nodiscard]] std::vector<Tensor> split(const Tensor& audio) const;
  /// Cross-fades the pieces into one signal, which reaches as far as any of them. No piece may be
  /// longer than the first.
  [[nodiscard]] Tensor join(const std::vector<Tensor>& pieces) const;
  /// Undoes putting the frames of all pieces in a row, for `hop` samples in a frame.
  [[nodiscard]] std::vector<Tensor> split_frames(const Tensor& frames, std::int64_t hop) const;

  /// The same as the first two for audio that arrives bit by bit: each gives what is complete so
  /// far.
  [[nodiscard]] std::vector<Tensor> split(const Tensor& audio, Stream& stream) const;
  [[nodiscard]] Tensor join(const std::vector<Tensor>& pieces, Stream& stream) const;
};

/// Without gradients, segments of one length pass a recurrent layer as one batch, so that they
/// share the reading of its weights. They pass the other layers one by one, and so stay in the
/// cache.
std::vector<Tensor> run_on_segments(const Sequential& network, std::vector<Tensor> segments);

}  // namespace flowrun
