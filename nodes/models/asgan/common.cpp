#include "nodes/models/asgan/common.h"

#include <ATen/ATen.h>

#include <array>

#include "nodes/layers/constant_cache.h"

namespace flowrun::asgan {
namespace {

Tensor low_pass_taps(Resampler::Filter filter) {
  const std::int64_t reach = 4 * filter.factor;
  const Tensor places = at::arange(-reach, reach + 1, at::kDouble);
  const Tensor window = at::kaiser_window((2 * reach) + 1, /*periodic=*/false, 2.5, at::kDouble);
  return (window * filter.cutoff * at::sinc(places * filter.cutoff)).to(at::kFloat);
}

/// Signals are short and wide, so one product with a banded matrix beats a convolution for each
/// channel, and never touches the inserted zeros or the dropped frames.
Tensor filtered(const Tensor& signal, const Tensor& taps, std::int64_t up, std::int64_t down) {
  static ConstantCache<std::array<std::int64_t, 4>> cache;
  const std::int64_t frames = signal.size(1);
  const std::int64_t count = taps.size(0);
  const Tensor tap_numbers = cache.get({frames, count, up, down}, signal.device(), [&] {
    const Tensor outputs = at::arange(0, frames * up, down, at::kLong).unsqueeze(1);
    const Tensor numbers = (at::arange(frames, at::kLong) * up) - outputs + (count / 2);
    return numbers.masked_fill((numbers < 0) | (numbers >= count), count);
  });
  const Tensor matrix = at::constant_pad_nd(taps, {0, 1}).take(tap_numbers);
  return at::bmm(matrix.expand({signal.size(0), -1, -1}), signal);
}

}  // namespace

std::vector<OptionSpec> options_with(std::vector<OptionSpec> own) {
  using enum OptionKind;
  own.insert(
      own.begin(),
      {{"frames", integer, "The length of an item", 48, between(1, most_frames)},
       {"feature_size", integer, "The numbers in a frame", 768, between(1, most_channels)},
       {"feature_mean", number, "Inside the model, features have this taken off", 0.0},
       {"feature_scale", number, "Inside the model, features are then divided by this", 1.0,
        above(0)},
       {"equalized", flag, "Stores weights at unit size, for an equalized learning rate", true}});
  for (OptionSpec& option : own) option.of_weights = true;
  return own;
}

ConvWeightSettings style_weights(const Options& options, ConvWeightSettings own) {
  own.equalized = options.flag("equalized");
  own.zero_bias = true;
  return own;
}

Conv1d frame_convolution(const Scope& scope, const Options& options, Conv1dSettings conv) {
  conv.padding = same_padding(conv.kernel);
  conv.weights = style_weights(options, conv.weights);
  conv.winograd = true;
  return {scope, conv};
}

Resampler::Resampler(const Scope& scope, Filter up, Filter down)
    : up_factor_(up.factor),
      down_factor_(down.factor),
      up_taps_(scope.buffer("up_lpf_filter", low_pass_taps(up))),
      down_taps_(scope.buffer("down_lpf_filter", low_pass_taps(down))) {}

Tensor Resampler::up(const Tensor& signal) const {
  return filtered(signal, up_taps_, up_factor_, 1);
}

Tensor Resampler::down(const Tensor& signal) const {
  return filtered(signal, down_taps_, 1, down_factor_);
}

}  // namespace flowrun::asgan
