#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "core/graph.h"
#include "core/spec.h"

namespace flowrun {

// The contract that gives a model the flows of graphs/lib/codec.toml. docs/models.md describes it.

/// `forward`, `encode` and `decode`, with all their ports. An output that a model never sets is
/// absent.
std::vector<MethodSpec> codec_methods();

/// The facts of a codec, as the nodes for its codes need them.
struct CodecFacts {
  /// In samples: how it cuts audio into overlapping parts that it codes one by one.
  struct Segments {
    std::int64_t length = 0;
    std::int64_t stride = 0;
  };

  /// Nothing unless the model has the facts `sample_rate`, `hop` and `codebook_size`.
  static std::optional<CodecFacts> of(const ModelSpec& spec, const Options& options);

  /// Frames in a second, rounded up.
  [[nodiscard]] std::int64_t frame_rate() const { return (sample_rate + hop - 1) / hop; }

  std::int64_t sample_rate = 0;
  std::int64_t channels = 1;
  std::int64_t hop = 0;
  std::int64_t codebook_size = 0;
  std::int64_t codebooks = 0;  ///< The most that it uses; 0 if it does not say.
  std::int64_t latent = 0;     ///< The width of an entry; 0 if it does not say.
  bool normalize = false;      ///< `encode` yields a `scale`, which `decode` needs.
  std::optional<Segments> segments = {};
  /// It takes any length, and files piece by piece. Otherwise `forward` fits the audio to it, and
  /// it may give more frames than the audio has hops.
  bool fits_itself = false;
};

}  // namespace flowrun
