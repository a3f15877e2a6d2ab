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
  bool is_hidden = true;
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
  const auto add = [&](const Scope& place, const PlaneConv& conv) {
    layers_.emplace_back(
        place / "conv",
        Conv2dSettings{.in = conv.in,
                       .out = conv.out,
                       .kernel = {3, conv.bins},
                       .geometry = {.stride = {1, conv.bin_stride},
                                    .dilation = {conv.frame_dilation, 1},
                                    .padding = {conv.frame_dilation, conv.bins / 2}},
                       .leaky_slope = conv.is_hidden ? std::optional(settings.slope) : std::nullopt,
                       .weights = {.weight_norm = conv.weight_norm}});
  };
  const auto next_hidden = [&] { return scope / "convs" / std::ssize(layers_); };
  const std::int64_t width = settings.filters;
  add(next_hidden(), {.in = 2 * settings.channels, .out = width, .bins = 9, .weight_norm = false});
  for (const std::int64_t dilation : {1, 2, 4}) {
    add(next_hidden(),
        {.in = width, .out = width, .bins = 9, .bin_stride = 2, .frame_dilation = dilation});
  }
  add(next_hidden(), {.in = width, .out = width, .bins = 3});
  add(scope / "conv_post", {.in = width, .out = settings.channels, .bins = 3, .is_hidden = false});
}

Value StftDiscriminator::judge(const Value& audio, Value::List& features) const {
  const Value spectrum = padded_spectrum(audio, settings_.stft);
  // Every layer keeps the frames, and must find zeros past an item's last.
  const Lengths frames = spectrum.padded()
                             ? Lengths(spectrum.lengths().ends().amax(1, /*keepdim=*/true), 2)
                             : Lengths();
  Tensor planes = planes_of(spectrum.tensor());
  for (const Conv2d& layer : layers_) {
    planes = frames.filled(layer(planes));
    if (&layer != &layers_.back()) features.push_back(Value(planes).with_lengths(frames));
  }
  return Value(planes).with_lengths(frames);
}

}  // namespace flowrun
