#pragma once

#include <cstdint>
#include <optional>

#include "core/spec.h"
#include "nodes/layers/residual_quantizer.h"
#include "nodes/models/encodec/mel_networks.h"
#include "nodes/models/encodec/seanet.h"
#include "nodes/models/encodec/segments.h"

namespace flowrun {

/// The options of the `encodec` model, as its parts need them.
struct EncodecSettings {
  explicit EncodecSettings(const Options& options);

  /// Samples for each frame of the latent.
  [[nodiscard]] std::int64_t hop() const;
  /// Frames in a second, rounded up.
  [[nodiscard]] std::int64_t frame_rate() const;
  [[nodiscard]] double kbps_per_codebook() const;
  /// How many whole codebooks fit into a bandwidth, whether or not the model has as many.
  [[nodiscard]] std::int64_t codebooks_within(double kbps) const;
  [[nodiscard]] Sequential encoder(const Scope& scope) const;
  [[nodiscard]] Sequential decoder(const Scope& scope) const;

  std::int64_t sample_rate;
  bool normalize;
  bool codebooks_learn;
  std::vector<double> bandwidths;
  std::optional<Segments> segments;
  SeanetSettings seanet;
  std::optional<MelNetworkSettings> mel;  ///< Where these take SEANet's place.
  QuantizerSettings quantizer;            ///< Has no codebooks in a plain autoencoder.
};

ModelSpec encodec_spec();

}  // namespace flowrun
