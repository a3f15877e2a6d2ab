#include "nodes/models/ms_stft_discriminator/stft_discriminator.h"

#include <ATen/ATen.h>

namespace flowrun {
namespace {

/// Every kernel spans three frames.
struct PlaneConv {
  std::int64_t in = 0;
  std::int64_t out = 0;
  std::int64_t bins = 0;
  std::int64_t bin_stride = 1;
  std::int64_t frame_dilation = 1;
  bool weight_norm = true;
};

Tensor planes_of(const Tensor& spectrum) {
  // [batch, channels, frames, bins, part]; for mono the reordering copies nothing.
  const Tensor parts = at::view_as_real(spectrum);
  return parts.permute({0, 2, 3, 4, 1}).flatten(3).permute({0, 3, 1, 2});
}

}  // namespace

Tensor spectrum_planes(const Tensor& audio, const StftSettings& stft) {
  return planes_of(short_time_spectrum(audio, stft));
}

StftDiscriminator::StftDiscriminator(const Scope& scope, const Settings& settings)
    : settings_(settings) {
  const auto add = [this](const Scope& place, const PlaneConv& conv) {
    layers_.push_back({.weights = ConvWeights(place / "conv", {conv.out, conv.in, 3, conv.bins},
                                              conv.out, {.weight_norm = conv.weight_norm}),
                       .geometry = {.stride = {1, conv.bin_stride},
                                    .dilation = {conv.frame_dilation, 1},
                                    .padding = {conv.frame_dilation, conv.bins / 2}}});
  };
  const auto next_hidden = [&] { return scope / "convs" / std::ssize(layers_); };
  const std::int64_t width = settings.filters;
  add(next_hidden(), {.in = 2 * settings.channels, .out = width, .bins = 9, .weight_norm = false});
  for (const std::int64_t dilation : {1, 2, 4}) {
    add(next_hidden(),
        {.in = width, .out = width, .bins = 9, .bin_stride = 2, .frame_dilation = dilation});
  }
  add(next_hidden(), {.in = width, .out = width, .bins = 3});
  add(scope / "conv_post", {.in = width, .out = settings.channels, .bins = 3});
}

Value StftDiscriminator::judge(const Value& audio, Value::List& features) const {
  const Value spectrum = padded_spectrum(audio, settings_.stft);
  // Every layer keeps the frames, and must find zeros past an item's last.
  const Lengths frames = spectrum.padded()
                             ? Lengths(spectrum.lengths().ends().amax(1, /*keepdim=*/true), 2)
                             : Lengths();
  Tensor planes = planes_of(spectrum.tensor());
  for (const Layer& layer : layers_) {
    const bool hidden = &layer != &layers_.back();
    planes = convolve_2d(planes, layer.weights.weight(), layer.weights.bias(), layer.geometry,
                         hidden ? std::optional(settings_.slope) : std::nullopt);
    planes = frames.filled(planes);
    if (hidden) features.push_back(Value(planes).with_lengths(frames));
  }
  return Value(planes).with_lengths(frames);
}

}  // namespace flowrun
