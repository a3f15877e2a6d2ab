#include "nodes/audio/signal/splice.h"

#include <ATen/ATen.h>

#include <algorithm>
#include <cmath>
#include <numbers>

#include "nodes/audio/signal/items.h"

namespace flowrun {
namespace {

/// `count` samples that go on from the end of `samples`: backwards, then forwards, and so on.
Tensor mirrored_on(const Tensor& samples, std::int64_t count) {
  const Tensor near = samples.slice(1, std::max<std::int64_t>(0, samples.size(1) - count - 1));
  const Tensor period = at::cat({near.flip(1), near}, 1);
  return period.repeat({1, (count / period.size(1)) + 1}).slice(1, 0, count);
}

/// The level in dB of the span's neighbours or, if they are silent, of all that is kept.
double level_around(const Tensor& samples, const SampleSpan& span, std::int64_t rate) {
  constexpr std::int64_t near_seconds = 10;
  constexpr double silent_db = -70;
  const auto within = [&](std::int64_t reach) {
    return level_db(
        at::cat({samples.slice(1, std::max<std::int64_t>(0, span.first - reach), span.first),
                 samples.slice(1, span.end, span.end + reach)},
                1));
  };
  const double near = within(near_seconds * rate);
  return near > silent_db ? near : within(samples.size(1));
}

}  // namespace

Tensor with_span_bridged(const Tensor& samples, const SampleSpan& span) {
  const Tensor before = samples.slice(1, 0, span.first);
  const Tensor after = samples.slice(1, span.end);
  if (before.numel() == 0 && after.numel() == 0)
    return samples.new_zeros({samples.size(0), span.size()});
  std::int64_t from_before = span.size() / 2;
  if (before.numel() == 0) from_before = 0;
  if (after.numel() == 0) from_before = span.size();
  std::vector<Tensor> parts = {before};
  if (before.numel() > 0) parts.push_back(mirrored_on(before, from_before));
  if (after.numel() > 0)
    parts.push_back(mirrored_on(after.flip(1), span.size() - from_before).flip(1));
  parts.push_back(after);
  return at::cat(parts, 1);
}

Tensor spliced(const Tensor& bridged, const Tensor& fresh, const SampleSpan& span,
               std::int64_t rate) {
  constexpr double fade_seconds = 0.01;
  const Tensor part = span.within(fresh);
  double gain = std::pow(10, (level_around(bridged, span, rate) - level_db(part)) / 20);
  // Where nothing audible is kept, there is no level to meet.
  if (!std::isnormal(gain)) gain = 1;
  gain = std::min(gain, 1 / part.abs().max().item<double>());

  const std::int64_t fade = std::min(samples_in(fade_seconds, rate), span.size() / 2);
  const Tensor rising = ((at::arange(fade) + 0.5) / fade * (std::numbers::pi / 2)).sin().square();
  const Tensor share = at::ones({span.size()});
  if (span.first > 0) share.slice(0, 0, fade).copy_(rising);
  if (span.end < bridged.size(1)) share.slice(0, span.size() - fade).copy_(rising.flip(0));
  Tensor result = bridged.clone();
  span.within(result).lerp_(part * gain, share);
  return result;
}

}  // namespace flowrun
