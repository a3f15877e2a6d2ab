#include "nodes/audio/signal/augment.h"

#include <ATen/ATen.h>

#include <algorithm>
#include <cmath>

#include "nodes/audio/signal/items.h"
#include "runtime/transfer.h"

namespace flowrun {
namespace {

/// One number for each item, shaped to broadcast over `samples`.
template <class Number>
Tensor as_item_factors(const std::vector<Number>& numbers, const Tensor& samples,
                       at::ScalarType type) {
  const Tensor column = to_device(at::tensor(at::ArrayRef(numbers)).to(type), samples.device());
  return samples.dim() == 3 ? column.view({-1, 1, 1}) : column.view({1, 1});
}

}  // namespace

Value scale_items(const Value& audio, const std::vector<double>& factors) {
  const Tensor samples = audio.tensor();
  return audio.with(samples * as_item_factors(factors, samples, samples.scalar_type()));
}

Value add_noise(const Value& audio, const std::vector<double>& snr_db, Random& random) {
  const Tensor samples = audio.tensor();
  const Tensor lengths = as_item_factors(valid_lengths(audio), samples, at::kLong);
  const Tensor valid = at::arange(samples.size(-1), lengths.options()) < lengths;
  const Tensor energy = (samples.detach().to(at::kFloat) * valid).square().sum({-2, -1}, true);
  const Tensor level = (energy / (lengths.clamp_min(1) * samples.size(-2))).sqrt();
  const Tensor noise_level =
      level * at::pow(10, as_item_factors(snr_db, samples, at::kFloat) / -20);
  const Tensor noise = random.normal(samples.sizes(), samples.device()) * noise_level * valid;
  return audio.with(samples + noise.to(samples.scalar_type()));
}

Value change_speed(const Value& audio, double factor, Resampler::Quality quality) {
  if (factor == 1) return audio;
  const Tensor valid = valid_item(audio);
  const std::int64_t length = audio.tensor().size(1);
  const auto played = std::clamp<std::int64_t>(
      std::llround(static_cast<double>(valid.size(1)) / factor), 1, length);
  const Resampler resampler{.engine = Resampler::Engine::libsamplerate, .quality = quality};
  // A faster item ends in silence, which is its own and no padding.
  const std::int64_t silence = std::max<std::int64_t>(0, valid.size(1) - played);
  return padded_item(at::constant_pad_nd(resampler.convert(valid, factor, 1, played), {0, silence}),
                     length, audio.audio());
}

}  // namespace flowrun
