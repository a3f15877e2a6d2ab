#pragma once

#include <cstdint>
#include <vector>

#include "nodes/layers/conv.h"
#include "nodes/layers/conv_weights.h"
#include "nodes/spectral/stft.h"
#include "runtime/model.h"

namespace flowrun {

/// Audio [batch, channels, samples] to [batch, 2 * channels, frames, bins], stored channels-last:
/// the real parts of all channels, then their imaginary parts.
Tensor spectrum_planes(const Tensor& audio, const StftSettings& stft);

/// Judges audio by its complex spectrogram at one resolution.
class StftDiscriminator {
 public:
  struct Settings {
    std::int64_t channels = 0;
    std::int64_t filters = 0;
    double slope = 0;
    StftSettings stft = {};
  };

  StftDiscriminator(const Scope& scope, const Settings& settings);

  /// Returns the logits, and appends each hidden layer's output to `features`.
  Value judge(const Value& audio, Value::List& features) const;

 private:
  Settings settings_;
  std::vector<Conv2d> layers_;  ///< The last gives the logits.
};

}  // namespace flowrun
