#include "nodes/models/encodec/seanet.h"

#include <ATen/ATen.h>

#include <optional>
#include <utility>

#include "nodes/layers/conv_weights.h"
#include "nodes/layers/convolution.h"
#include "nodes/layers/group_norm.h"
#include "nodes/layers/lstm.h"

namespace flowrun {
namespace {

using SeanetLayer = SeanetLayers::value_type;

struct SeanetConv {
  std::int64_t in = 0;
  std::int64_t out = 0;
  std::int64_t kernel = 1;
  std::int64_t stride = 1;
  std::int64_t dilation = 1;
  double gain = 1;  ///< With `unit_gain`.
};

Tensor identity_layer(const Tensor& input) { return input; }
Tensor elu_layer(const Tensor& input) { return at::elu(input); }

ConvWeightSettings weight_settings(const SeanetSettings& settings, const SeanetConv& conv) {
  return {.weight_norm = settings.norm == SeanetSettings::Norm::weight,
          .initial_gain = settings.unit_gain ? std::optional(conv.gain) : std::nullopt};
}

SeanetLayer output_norm(const Scope& scope, const SeanetSettings& settings, std::int64_t channels) {
  if (settings.norm != SeanetSettings::Norm::time_group) return identity_layer;
  return GroupNorm(scope / "norm", 1, channels);
}

/// Pads so that the output has ceil(length / stride) frames.
SeanetLayer conv_layer(const Scope& scope, const SeanetSettings& settings, const SeanetConv& conv) {
  const ConvWeights weights(scope / "conv" / "conv", {conv.out, conv.in, conv.kernel}, conv.out,
                            weight_settings(settings, conv));
  const std::int64_t overhang = ((conv.kernel - 1) * conv.dilation) + 1 - conv.stride;
  const std::int64_t right = settings.causal ? 0 : overhang / 2;
  const Conv1dGeometry geometry{
      .stride = conv.stride,
      .dilation = conv.dilation,
      .padding = {.left = overhang - right, .right = right, .mode = settings.padding}};
  return [weights, geometry,
          norm = output_norm(scope / "conv", settings, conv.out)](const Tensor& input) {
    Conv1dGeometry whole_frames = geometry;
    whole_frames.padding.right +=
        (geometry.stride - (input.size(-1) % geometry.stride)) % geometry.stride;
    return norm(convolve_1d(input, weights.weight(), weights.bias(), whole_frames));
  };
}

/// Cuts the output to length * stride samples.
SeanetLayer transposed_layer(const Scope& scope, const SeanetSettings& settings,
                             const SeanetConv& conv) {
  const ConvWeights weights(scope / "convtr" / "convtr", {conv.in, conv.out, conv.kernel}, conv.out,
                            weight_settings(settings, conv));
  const std::int64_t overhang = conv.kernel - conv.stride;
  const std::int64_t left = settings.causal ? 0 : overhang - (overhang / 2);
  return [weights, left, stride = conv.stride,
          norm = output_norm(scope / "convtr", settings, conv.out)](const Tensor& input) {
    return norm(convolve_transposed_1d(input, weights.weight(), weights.bias(), stride))
        .narrow(-1, left, input.size(-1) * stride);
  };
}

SeanetLayer residual_layer(const Scope& scope, const SeanetSettings& settings, std::int64_t width,
                           std::int64_t dilation) {
  constexpr double block_gain = 0.5;
  const std::int64_t hidden = width / settings.compress;
  const SeanetLayers block = {
      elu_layer,
      conv_layer(scope / "block" / 1, settings,
                 {.in = width,
                  .out = hidden,
                  .kernel = settings.residual_kernel_size,
                  .dilation = dilation,
                  .gain = block_gain}),
      elu_layer,
      conv_layer(scope / "block" / 3, settings, {.in = hidden, .out = width, .gain = block_gain})};
  const SeanetLayer shortcut =
      settings.conv_shortcut ? conv_layer(scope / "shortcut", settings, {.in = width, .out = width})
                             : identity_layer;
  return [block, shortcut](const Tensor& input) {
    // Two statements, because the order of evaluation sets the order of the backward pass.
    const Tensor change = run_layers(block, input);
    return shortcut(input) + change;
  };
}

SeanetLayer lstm_layer(const Scope& scope, const SeanetSettings& settings, std::int64_t width) {
  if (settings.lstm_layers == 0) return identity_layer;
  return [lstm = Lstm(scope / "lstm", width, settings.lstm_layers, settings.unit_gain)](
             const Tensor& input) {
    return input + lstm(input.permute({2, 0, 1})).permute({1, 2, 0});
  };
}

/// Appends layers, and names each by its place.
class SeanetBuilder {
 public:
  SeanetBuilder(const Scope& scope, const SeanetSettings& settings)
      : scope_(scope / "model"), settings_(&settings) {}

  void elu() { layers_.emplace_back(elu_layer); }
  void conv(const SeanetConv& conv) { layers_.push_back(conv_layer(next(), *settings_, conv)); }
  void transposed(const SeanetConv& conv) {
    layers_.push_back(transposed_layer(next(), *settings_, conv));
  }
  void lstm(std::int64_t width) { layers_.push_back(lstm_layer(next(), *settings_, width)); }
  void residuals(std::int64_t width) {
    std::int64_t dilation = 1;
    for (std::int64_t unit = 0; unit < settings_->residual_layers; ++unit) {
      layers_.push_back(residual_layer(next(), *settings_, width, dilation));
      dilation *= settings_->dilation_growth;
    }
  }

  [[nodiscard]] const SeanetLayers& layers() const { return layers_; }

 private:
  [[nodiscard]] Scope next() const { return scope_ / std::ssize(layers_); }

  Scope scope_;
  const SeanetSettings* settings_;
  SeanetLayers layers_;
};

}  // namespace

SeanetLayers seanet_encoder(const Scope& scope, const SeanetSettings& settings) {
  SeanetBuilder add(scope, settings);
  std::int64_t width = settings.filters;
  add.conv({.in = settings.channels, .out = width, .kernel = settings.kernel_size});
  for (const std::int64_t ratio : std::vector(settings.ratios.rbegin(), settings.ratios.rend())) {
    add.residuals(width);
    add.elu();
    add.conv({.in = width, .out = 2 * width, .kernel = 2 * ratio, .stride = ratio});
    width *= 2;
  }
  add.lstm(width);
  add.elu();
  add.conv({.in = width, .out = settings.latent, .kernel = settings.last_kernel_size});
  return add.layers();
}

SeanetLayers seanet_decoder(const Scope& scope, const SeanetSettings& settings) {
  SeanetBuilder add(scope, settings);
  std::int64_t width = settings.filters * (std::int64_t{1} << settings.ratios.size());
  add.conv({.in = settings.latent, .out = width, .kernel = settings.kernel_size});
  add.lstm(width);
  for (const std::int64_t ratio : settings.ratios) {
    add.elu();
    add.transposed({.in = width, .out = width / 2, .kernel = 2 * ratio, .stride = ratio});
    width /= 2;
    add.residuals(width);
  }
  add.elu();
  add.conv({.in = width, .out = settings.channels, .kernel = settings.last_kernel_size});
  return add.layers();
}

Tensor run_layers(const SeanetLayers& layers, Tensor signal) {
  for (const SeanetLayer& layer : layers) signal = layer(signal);
  return signal;
}

}  // namespace flowrun
