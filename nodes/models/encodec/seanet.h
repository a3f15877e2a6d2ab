#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <vector>

#include "nodes/layers/lstm.h"
#include "nodes/layers/padding.h"
#include "runtime/model.h"

// SEANet, the convolutional encoder and decoder of EnCodec.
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
};

/// By their numbers in the tensors' names. The gaps are ELUs, which the next layer applies.
using SeanetLayers = std::map<std::int64_t, std::function<Tensor(const Tensor&)>>;

struct Seanet {
  SeanetLayers layers;
  std::int64_t lstm_place = 0;  ///< That layer alone reaches back without bound.
  std::optional<Lstm> lstm;     ///< The one inside it.
};

/// [batch, channels, samples] to [batch, latent, ceil(samples / hop)].
Seanet seanet_encoder(const Scope& scope, const SeanetSettings& settings);
/// [batch, latent, frames] to [batch, channels, frames * hop].
Seanet seanet_decoder(const Scope& scope, const SeanetSettings& settings);

/// How many frames away an input can still change an output, through the convolutions on one side
/// of the LSTM.
std::int64_t seanet_reach(const SeanetSettings& settings);

Tensor run_layers(const SeanetLayers& layers, Tensor signal);

}  // namespace flowrun
