#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "nodes/layers/padding.h"
#include "runtime/layer.h"

// SEANet, the convolutional encoder and decoder of EnCodec and Mimi.
namespace flowrun {

struct SeanetSettings {
  enum class Norm { none, weight, time_group };

  std::int64_t channels = 0;
  std::int64_t filters = 0;
  std::int64_t latent = 0;
  std::vector<std::int64_t> ratios;  ///< In the decoder's order.
  std::int64_t residual_layers = 0;
  std::int64_t lstm_layers = 0;
  std::int64_t kernel_size = 0;
  std::int64_t last_kernel_size = 0;
  std::int64_t residual_kernel_size = 0;
  std::int64_t dilation_growth = 0;
  std::int64_t compress = 0;
  bool conv_shortcut = false;
  bool causal = false;
  double trim_right = 1;  ///< The share of a causal transposed layer's overhang cut on the right.
  Norm norm = Norm::none;
  Padding::Mode padding = Padding::Mode::zeros;
  bool unit_gain = false;  ///< Starts with zero biases and weights that keep the signal's level.
  bool numbers_lstm =
      true;  ///< The LSTM takes a number among the layers, even with none of its own.
};

/// [batch, channels, samples] to [batch, latent, ceil(samples / hop)].
Sequential seanet_encoder(const Scope& scope, const SeanetSettings& settings);
/// [batch, latent, frames] to [batch, channels, frames * hop].
Sequential seanet_decoder(const Scope& scope, const SeanetSettings& settings);

}  // namespace flowrun
