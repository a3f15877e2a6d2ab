#include "nodes/audio/signal/channels.h"

#include <ATen/ATen.h>

#include <algorithm>
#include <array>
#include <numbers>
#include <vector>

#include "nodes/audio/signal/limits.h"
#include "nodes/audio/signal/speakers.h"

namespace flowrun {
namespace {

/// What each channel gives to the channel `target` of one or two.
std::vector<double> speaker_shares(std::uint32_t speakers, std::int64_t to, std::int64_t target) {
  constexpr double half = std::numbers::sqrt2 / 2;  // Of the power.
  // To the left and the right, in the order of the mask's bits.
  // clang-format off
  constexpr std::array<std::array<double, 2>, speaker_count> folded = {{
      {1, 0}, {0, 1}, {half, half}, {0, 0},        // Left, right, centre, low-frequency effects
      {half, 0}, {0, half}, {1, 0}, {0, 1},        // Back pair, pair beside the centre
      {0.5, 0.5}, {half, 0}, {0, half},            // Back centre, side pair
      {0.5, 0.5}, {half, 0}, {0.5, 0.5}, {0, half},  // Overhead, and the upper front row
      {half, 0}, {0.5, 0.5}, {0, half}}};          // Upper back row
  // clang-format on
  std::vector<double> shares;
  std::array<double, 2> totals = {};
  for (unsigned bit = 0; bit < folded.size(); ++bit) {
    if (((speakers >> bit) & 1U) == 0) continue;
    const auto [left, right] = folded.at(bit);
    shares.push_back(to == 2 ? folded.at(bit).at(target) : left + right);
    totals = {totals[0] + left, totals[1] + right};
  }
  const double total = to == 2 ? std::max(totals[0], totals[1]) : totals[0] + totals[1];
  for (double& share : shares) share /= total;
  return shares;
}

/// Tracks go to the channels in turn, and all with the same share.
std::vector<double> track_shares(std::int64_t from, std::int64_t to, std::int64_t target) {
  const std::int64_t most_in_one = (from + to - 1) / to;
  std::vector<double> shares(from);
  for (std::int64_t i = target % from; i < from; i += to)
    shares[i] = 1 / static_cast<double>(most_in_one);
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

ChannelMix mix_channels(const Tensor& samples, std::int64_t channels, std::uint32_t speakers) {
  if (samples.size(0) == channels) return {.samples = samples};
  check_item_size(channels, samples.size(1));
  ChannelMix mix{.samples = at::zeros({channels, samples.size(1)}, samples.options())};
  const bool folds = channels <= 2 && fitting_speakers(speakers, samples.size(0)) != 0;
  for (std::int64_t i = 0; i < channels; ++i) {
    if (!mix_into(mix.samples[i], samples,
                  folds ? speaker_shares(speakers, channels, i)
                        : track_shares(samples.size(0), channels, i))) {
      mix.warning =
          "its channels are in opposite phase and cancel, so one was taken, not their mix";
    }
  }
  return mix;
}

}  // namespace flowrun
