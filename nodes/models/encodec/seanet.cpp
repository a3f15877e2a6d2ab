#include "nodes/models/encodec/seanet.h"

#include <ATen/ATen.h>

#include <algorithm>
#include <cmath>
#include <optional>
#include <utility>

#include "nodes/layers/conv_weights.h"
#include "nodes/layers/convolution.h"
#include "nodes/layers/group_norm.h"
#include "nodes/layers/lstm.h"

namespace flowrun {
namespace {

using SeanetLayer = SeanetLayers::mapped_type;

struct SeanetConv {
  bool elu_before = false;
  std::int64_t in = 0;
  std::int64_t out = 0;
  std::int64_t kernel = 1;
  std::int64_t stride = 1;
  std::int64_t dilation = 1;
  double gain = 1;  ///< With `unit_gain`.
};

Tensor identity_layer(const Tensor& input) { return input; }

ConvWeightSettings weight_settings(const SeanetSettings& settings, const SeanetConv& conv) {
  return {.weight_norm = settings.norm == SeanetSettings::Norm::weight,
          .initial_gain = settings.unit_gain ? std::optional(conv.gain) : std::nullopt};
}

std::optional<GroupNorm> output_norm(const Scope& scope, const SeanetSettings& settings,
                                     std::int64_t channels) {
  if (settings.norm != SeanetSettings::Norm::time_group) return std::nullopt;
  return GroupNorm(scope / "norm", 1, channels);
}

/// Pads so that the output has ceil(length / stride) frames. The layer may be given an addend.
auto conv_layer(const Scope& scope, const SeanetSettings& settings, const SeanetConv& conv) {
  const ConvWeights weights(scope / "conv" / "conv", {conv.out, conv.in, conv.kernel}, conv.out,
                            weight_settings(settings, conv));
  const std::int64_t overhang = ((conv.kernel - 1) * conv.dilation) + 1 - conv.stride;
  const std::int64_t right = settings.causal ? 0 : overhang / 2;
  const Conv1dGeometry geometry{
      .stride = conv.stride,
      .dilation = conv.dilation,
      .padding = {.left = overhang - right, .right = right, .mode = settings.padding}};
  return [weights, geometry, elu = conv.elu_before,
          norm = output_norm(scope / "conv", settings, conv.out)](const Tensor& input,
                                                                  const Tensor& addend = {}) {
    Conv1dGeometry whole_frames = geometry;
    whole_frames.padding.right +=
        (geometry.stride - (input.size(-1) % geometry.stride)) % geometry.stride;
    Tensor output = convolve_1d(input, weights.weight(), weights.bias(), whole_frames,
                                {.elu_before = elu, .addend = norm ? Tensor() : addend});
    return norm ? norm->consume(output, addend) : output;
  };
}

/// Cuts the output to length * stride samples.
SeanetLayer transposed_layer(const Scope& scope, const SeanetSettings& settings,
                             const SeanetConv& conv) {
  const ConvWeights weights(scope / "convtr" / "convtr", {conv.in, conv.out, conv.kernel}, conv.out,
                            weight_settings(settings, conv));
  const std::int64_t overhang = conv.kernel - conv.stride;
  const auto causal_right =
      static_cast<std::int64_t>(std::ceil(static_cast<double>(overhang) * settings.trim_right));
  const std::int64_t left = overhang - (settings.causal ? causal_right : overhang / 2);
  return [weights, conv, cut = Cut{left, overhang - left},
          norm = output_norm(scope / "convtr", settings, conv.out)](const Tensor& input) {
    // A norm also sees the samples that are cut.
    const Tensor output =
        convolve_transposed_1d(input, weights.weight(), weights.bias(), conv.stride,
                               norm ? Cut{} : cut, {.elu_before = conv.elu_before});
    return norm ? norm->consume(output).narrow(-1, cut.left, input.size(-1) * conv.stride) : output;
  };
}

SeanetLayer residual_layer(const Scope& scope, const SeanetSettings& settings, std::int64_t width,
                           std::int64_t dilation) {
  constexpr double block_gain = 0.5;
  const std::int64_t hidden = width / settings.compress;
  const auto narrow = conv_layer(scope / "block" / 1, settings,
                                 {.elu_before = true,
                                  .in = width,
                                  .out = hidden,
                                  .kernel = settings.residual_kernel_size,
                                  .dilation = dilation,
                                  .gain = block_gain});
  const auto widen =
      conv_layer(scope / "block" / 3, settings,
                 {.elu_before = true, .in = hidden, .out = width, .gain = block_gain});
  SeanetLayer shortcut = identity_layer;
  if (settings.conv_shortcut) {
    shortcut = conv_layer(scope / "shortcut", settings, {.in = width, .out = width});
  }
  return [narrow, widen, shortcut](const Tensor& input) {
    // Two statements, because the order of evaluation sets the order of the backward pass.
    const Tensor narrowed = narrow(input);
    return widen(narrowed, shortcut(input));
  };
}

SeanetLayer lstm_layer(const std::optional<Lstm>& inner) {
  if (!inner) return identity_layer;
  return [lstm = *inner](const Tensor& input) {
    return input + lstm(input.permute({2, 0, 1})).permute({1, 2, 0});
  };
}

/// Appends layers, and names each by its place. An ELU takes a place of its own.
class SeanetBuilder {
 public:
  SeanetBuilder(const Scope& scope, const SeanetSettings& settings)
      : scope_(scope / "model"), settings_(&settings) {}

  void conv(const SeanetConv& conv) {
    if (conv.elu_before) ++place_;
    append(conv_layer(here(), *settings_, conv));
  }
  void transposed(const SeanetConv& conv) {
    if (conv.elu_before) ++place_;
    append(transposed_layer(here(), *settings_, conv));
  }
  void lstm(std::int64_t width) {
    net_.lstm_place = place_;
    if (settings_->lstm_layers > 0)
      net_.lstm.emplace(here() / "lstm", width, settings_->lstm_layers, settings_->unit_gain);
    append(lstm_layer(net_.lstm));
  }
  void residuals(std::int64_t width) {
    std::int64_t dilation = 1;
    for (std::int64_t unit = 0; unit < settings_->residual_layers; ++unit) {
      append(residual_layer(here(), *settings_, width, dilation));
      dilation *= settings_->dilation_growth;
    }
  }

  [[nodiscard]] const Seanet& net() const { return net_; }

 private:
  [[nodiscard]] Scope here() const { return scope_ / place_; }
  void append(SeanetLayer layer) { net_.layers.emplace(place_++, std::move(layer)); }

  Scope scope_;
  const SeanetSettings* settings_;
  Seanet net_;
  std::int64_t place_ = 0;
};

}  // namespace

Seanet seanet_encoder(const Scope& scope, const SeanetSettings& settings) {
  SeanetBuilder add(scope, settings);
  std::int64_t width = settings.filters;
  add.conv({.in = settings.channels, .out = width, .kernel = settings.kernel_size});
  for (const std::int64_t ratio : std::vector(settings.ratios.rbegin(), settings.ratios.rend())) {
    add.residuals(width);
    add.conv(
        {.elu_before = true, .in = width, .out = 2 * width, .kernel = 2 * ratio, .stride = ratio});
    width *= 2;
  }
  add.lstm(width);
  add.conv({.elu_before = true,
            .in = width,
            .out = settings.latent,
            .kernel = settings.last_kernel_size});
  return add.net();
}

Seanet seanet_decoder(const Scope& scope, const SeanetSettings& settings) {
  SeanetBuilder add(scope, settings);
  std::int64_t width = settings.filters * (std::int64_t{1} << settings.ratios.size());
  add.conv({.in = settings.latent, .out = width, .kernel = settings.kernel_size});
  add.lstm(width);
  for (const std::int64_t ratio : settings.ratios) {
    add.transposed(
        {.elu_before = true, .in = width, .out = width / 2, .kernel = 2 * ratio, .stride = ratio});
    width /= 2;
    add.residuals(width);
  }
  add.conv({.elu_before = true,
            .in = width,
            .out = settings.channels,
            .kernel = settings.last_kernel_size});
  return add.net();
}

std::int64_t seanet_reach(const SeanetSettings& settings) {
  std::int64_t residual_reach = 0;
  for (std::int64_t unit = 0, dilation = 1; unit < settings.residual_layers; ++unit) {
    residual_reach += (settings.residual_kernel_size - 1) * dilation;
    dilation *= settings.dilation_growth;
  }
  std::int64_t frames = std::max(settings.kernel_size, settings.last_kernel_size);
  std::int64_t samples_in_a_frame = 1;
  for (const std::int64_t ratio : settings.ratios) {
    samples_in_a_frame *= ratio;
    frames += 1 + ((residual_reach + (2 * ratio)) / samples_in_a_frame);
  }
  return frames;
}

Tensor run_layers(const SeanetLayers& layers, Tensor signal) {
  for (const auto& [place, layer] : layers) signal = layer(signal);
  return signal;
}

}  // namespace flowrun
