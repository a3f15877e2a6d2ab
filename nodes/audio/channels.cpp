#include "nodes/audio/channels.h"

#include <ATen/ATen.h>

#include <array>
#include <numbers>
#include <numeric>
#include <vector>

#include "nodes/audio/limits.h"

namespace flowrun {
namespace {

/// What each of `from` channels gives to the channel `target` of `to`; the shares add up to 1.
std::vector<double> mixing_shares(std::int64_t from, std::int64_t to, std::int64_t target) {
  // Left, right, centre, low-frequency effects, then pairs of surrounds.
  constexpr double half_power = std::numbers::sqrt2 / 2;
  constexpr std::array<std::array<double, 8>, 2> surround = {
      {{1, 0, half_power, 0, half_power, 0, half_power, 0},
       {0, 1, half_power, 0, 0, half_power, 0, half_power}}};
  const bool folds_surround = (from == 6 || from == 8) && to <= 2;

  std::vector<double> shares(from);
  for (std::int64_t i = 0; i < from; ++i) {
    if (folds_surround) {
      shares[i] = to == 2 ? surround.at(target).at(i) : surround[0].at(i) + surround[1].at(i);
    } else {
      shares[i] = i % to == target % from ? 1 : 0;
    }
  }
  const double total = std::accumulate(shares.begin(), shares.end(), 0.0);
  for (double& share : shares) share /= total;
  return shares;
}

/// Mixes into `output`, and returns false if that had to be the loudest channel alone.
bool mix_into(const Tensor& output, const Tensor& samples, const std::vector<double>& shares) {
  constexpr double cancelled_below = 0.1;  // 20 dB under the loudest part of the sum.
  double loudest_part = 0;
  Tensor loudest;
  for (std::int64_t i = 0; i < samples.size(0); ++i) {
    if (shares[i] == 0) continue;
    output.add_(samples[i], shares[i]);
    const double part = shares[i] * at::linalg_vector_norm(samples[i]).item<double>();
    if (part > loudest_part) {
      loudest_part = part;
      loudest = samples[i];
    }
  }
  if (at::linalg_vector_norm(output).item<double>() >= cancelled_below * loudest_part) return true;
  if (loudest.defined()) output.copy_(loudest);
  return false;
}

}  // namespace

ChannelMix mix_channels(const Tensor& samples, std::int64_t channels) {
  if (samples.size(0) == channels) return {.samples = samples};
  check_item_size(channels, samples.size(1));
  ChannelMix mix{.samples = at::zeros({channels, samples.size(1)}, samples.options())};
  for (std::int64_t i = 0; i < channels; ++i) {
    if (!mix_into(mix.samples[i], samples, mixing_shares(samples.size(0), channels, i))) {
      mix.warning =
          "its channels are in opposite phase and cancel, so one was taken, not their mix";
    }
  }
  return mix;
}

}  // namespace flowrun
