#pragma once

#include "runtime/layer.h"

// In the place of SEANet: an encoder of log-mel frames, and a decoder like Vocos. They keep no
// phase, and so spend all bits and all training on the spectrum.
namespace flowrun {

struct MelNetworkSettings {
  std::int64_t sample_rate = 0;
  std::int64_t hop = 0;  ///< The window has four of them.
  std::int64_t bands = 0;
  std::int64_t width = 0;
  std::int64_t blocks = 0;  ///< Of the decoder. The encoder has one.
  std::int64_t latent = 0;
};

/// [batch, 1, samples] to [batch, latent, ceil(samples / hop)].
Sequential mel_encoder(const Scope& scope, const MelNetworkSettings& settings);
/// [batch, latent, frames] to [batch, 1, frames * hop].
Sequential mel_decoder(const Scope& scope, const MelNetworkSettings& settings);

}  // namespace flowrun
