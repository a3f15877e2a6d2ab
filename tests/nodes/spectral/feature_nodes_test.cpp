#include <ATen/ATen.h>
#include <gmock/gmock.h>

#include <future>

#include "nodes/spectral/mel.h"
#include "tests/support/direct_calls.h"
#include "tests/support/vectors.h"

namespace flowrun::test {
namespace {

Tensor spectrogram_of(const std::string& type, const Tensor& audio, const Literal::Table& options) {
  return DirectNode(type, options)
      .run({{"audio", Value(audio, {.rate = 24000})}})["spectrogram"]
      .tensor();
}

TEST(MelFilters, MatchTheReference) {
  const Vectors vectors("encodec/losses");
  for (const int n_fft : {32, 128}) {
    EXPECT_MATCHES(
        mel_filters({.rate = 24000, .n_fft = n_fft, .mels = 64, .max_hz = 12000}, at::kCPU),
        vectors["mid.mel_basis." + std::to_string(n_fft)], 1e-5);
  }
}

TEST(MelFilters, AreBuiltOnceForAllThreads) {
  const auto filters = [] {
    const c10::InferenceMode inference;
    return mel_filters({.rate = 11025, .n_fft = 512, .mels = 40, .max_hz = 5000}, at::kCPU);
  };
  auto elsewhere = std::async(std::launch::async, filters);
  const Tensor here = filters();
  EXPECT_TRUE(here.is_same(elsewhere.get()));
  EXPECT_FALSE(here.is_inference());
}

TEST(MelNode, MatchesTheReferenceForABatchAndForOneItem) {
  const Vectors vectors("encodec/losses");
  for (const int n_fft : {512, 2048}) {
    const Literal::Table options = {{"n_fft", n_fft}, {"hop", n_fft / 4}, {"padding", "same"},
                                    {"power", 2},     {"mels", 64},       {"log", "log10"}};
    const Tensor expected = vectors["mid.logmel_x." + std::to_string(n_fft)];
    EXPECT_MATCHES(spectrogram_of("mel", vectors["in.x"], options), expected, 1e-5);
    EXPECT_MATCHES(spectrogram_of("mel", vectors["in.x"][1], options), expected[1], 1e-5);
  }
}

TEST(MelNode, KeepsToItsBand) {
  const Tensor tone = (at::arange(4096) * (2 * 3.14159265 * 6000 / 24000)).sin().unsqueeze(0);
  const auto peak = [&](double min_hz, double max_hz) {
    return spectrogram_of("mel", tone,
                          {{"padding", "none"}, {"min_hz", min_hz}, {"max_hz", max_hz}})
        .max()
        .item<double>();
  };
  EXPECT_GT(peak(5000, 7000), 1);
  EXPECT_LT(peak(0, 5000), 1e-3);
  EXPECT_LT(peak(7000, 12000), 1e-3);
  EXPECT_INPUT_ERROR(peak(0, 16000), "ends at 12000 Hz");
}

TEST(StftNode, AgreesWithLibTorch) {
  const Tensor audio = Random(1).normal({2, 1000});
  const Tensor expected =
      at::stft(audio, 128, 30, 100, at::hann_window(100), /*center=*/true, "reflect",
               /*normalized=*/false, /*onesided=*/true, /*return_complex=*/true)
          .abs();
  EXPECT_MATCHES(spectrogram_of("stft", audio, {{"n_fft", 128}, {"hop", 30}, {"window", 100}}),
                 expected, 1e-5);
}

TEST(StftNode, IsFiniteOnSilence) {
  const Tensor silence = at::zeros({1, 2000}).requires_grad_(true);
  const Tensor logs = spectrogram_of("stft", silence, {{"log", "ln"}});
  EXPECT_MATCHES(logs, at::full_like(logs, std::log(1e-5)), 1e-6);
  EXPECT_TRUE(gradient_of(logs.sum(), silence).isfinite().all().item<bool>());
}

TEST(StftNode, TreatsShortAudioAsABadItemInTheDataLaneOnly) {
  const Tensor audio = at::zeros({1, 512});
  EXPECT_INPUT_ERROR(spectrogram_of("stft", audio, {}), "at least 513");
  DirectNode in_data_lane("stft", {}, {.lane = Lane::data});
  EXPECT_THROW(in_data_lane.run({{"audio", audio}}), BadItem);
}

TEST(StftNode, ChecksItsOptionsAgainstEachOther) {
  using testing::HasSubstr;
  EXPECT_EQ(reported_errors("stft", {}), "");
  EXPECT_THAT(reported_errors("stft", {{"n_fft", 128}}), HasSubstr("hop = 256 is longer"));
  EXPECT_THAT(reported_errors("mel", {{"min_hz", 500}, {"max_hz", 400}}), HasSubstr("not above"));
}

}  // namespace
}  // namespace flowrun::test
