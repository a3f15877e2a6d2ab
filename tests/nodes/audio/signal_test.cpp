// Resampling, channel mixing, augmentation and encoding.
#include <ATen/ATen.h>
#include <gmock/gmock.h>

#include <numbers>

#include "nodes/audio/formats/encode.h"
#include "nodes/audio/signal/augment.h"
#include "nodes/audio/signal/channels.h"
#include "nodes/audio/signal/items.h"
#include "runtime/node.h"
#include "tests/support/audio_files.h"
#include "tests/support/temp_folder.h"

namespace flowrun::test {
namespace {

using testing::ElementsAre;

TEST(Resampler, BothLibrariesAgreeWithEachOtherAndTheTruth) {
  for (const std::int64_t rate : {8000, 16'000, 44'100, 48'000}) {
    const Value input(test_tones(2, rate / 2, rate), {.rate = rate});
    const auto middle = [](const Tensor& samples) { return samples.slice(1, 600, -600); };
    const Tensor soxr = Resampler().convert(input, 24'000).tensor();
    const Tensor other =
        Resampler{Resampler::Engine::libsamplerate}.convert(input, 24'000).tensor();
    ASSERT_THAT(soxr.sizes().vec(), ElementsAre(2, 12'000));
    ASSERT_EQ(other.sizes(), soxr.sizes());
    EXPECT_GT(snr_db(middle(soxr), middle(other)), 80) << rate;
    EXPECT_GT(snr_db(middle(soxr), middle(test_tones(2, 12'000, 24'000))), 80) << rate;
  }
}

TEST(Resampler, RemovesWhatTheNewRateCannotHold) {
  const Tensor tone =
      at::sin(at::arange(48'000, at::kDouble) * (2 * std::numbers::pi * 10'000 / 48'000));
  for (const auto engine : {Resampler::Engine::soxr, Resampler::Engine::libsamplerate}) {
    const Value low = Resampler{engine}.convert({tone.unsqueeze(0), {.rate = 48'000}}, 16'000);
    EXPECT_LT(level_db(low.tensor().slice(1, 500, -500)), -100);
  }
}

TEST(Resampler, PassesEqualRatesThroughAndKeepsPaddingSilent) {
  const Value item = padded_item(test_tones(1, 100, 8000), 400, {.rate = 8000});
  EXPECT_TRUE(Resampler().convert(item, 8000).tensor().is_same(item.tensor()));
  const Value higher = Resampler().convert(item, 16'000);
  EXPECT_THAT(higher.audio().lengths, ElementsAre(200));
  EXPECT_EQ(higher.tensor().size(1), 800);
  EXPECT_FALSE(higher.tensor().slice(1, 200).any().item<bool>());
}

TEST(Resampler, DoesNotDependOnEarlierWork) {
  const Value item(test_tones(1, 5000, 44'100), {.rate = 44'100});
  const Tensor first = Resampler().convert(item, 24'000).tensor();
  EXPECT_EQ(
      Resampler().convert({test_tones(1, 1, 44'100), {.rate = 44'100}}, 24'000).tensor().numel(),
      1);
  EXPECT_TRUE(Resampler().convert(item, 24'000).tensor().equal(first));
}

TEST(MixChannels, AveragesAndRepeats) {
  const Tensor stereo = test_tones(2, 500, 8000);
  EXPECT_LT(max_difference(mix_channels(stereo, 1).samples, stereo.mean(0, true)), 1e-7);
  EXPECT_TRUE(mix_channels(stereo.slice(0, 0, 1), 2).samples.equal(stereo[0].expand({2, 500})));
  EXPECT_EQ(mix_channels(at::zeros({2, 9}), 1).warning, "");
}

TEST(MixChannels, FoldsSurroundDown) {
  const Tensor shares = mix_channels(at::eye(6), 2, 0x3F).samples;
  const Tensor itu = at::tensor({1., 0., .7071, 0., .7071, 0., 0., 1., .7071, 0., 0., .7071});
  EXPECT_LT(max_difference(shares, itu.view({2, 6}) / 2.4142), 1e-4);
}

TEST(MixChannels, TracksCountAlike) {
  EXPECT_LT(max_difference(mix_channels(at::eye(6), 1).samples, at::full({1, 6}, 1. / 6)), 1e-7);
  EXPECT_LT(max_difference(mix_channels(at::eye(5), 2).samples.sum(0), at::full({5}, 1. / 3)),
            1e-7);
}

TEST(MixChannels, OppositePhaseIsNotSilenced) {
  const Tensor left = test_tones(1, 500, 8000);
  const ChannelMix mix = mix_channels(at::cat({left, left * -0.98}), 1);
  EXPECT_TRUE(mix.samples.equal(left));
  EXPECT_THAT(mix.warning, testing::HasSubstr("opposite phase"));
}

TEST(Augment, NoiseHasItsLevelForEachItemAndSparesPadding) {
  const Tensor clean = at::stack({test_tones(2, 8000, 8000), test_tones(2, 8000, 8000) / 10});
  clean[1].slice(1, 4000).zero_();
  Random random(1);
  const Value noisy = add_noise({clean, {.rate = 8000, .lengths = {8000, 4000}}}, {10, 30}, random);
  EXPECT_NEAR(snr_db(noisy.tensor()[0], clean[0]), 10, 0.2);
  EXPECT_NEAR(snr_db(noisy.tensor()[1], clean[1]), 30, 0.2);
  EXPECT_FALSE(noisy.tensor()[1].slice(1, 4000).any().item<bool>());
  EXPECT_THAT(noisy.audio().lengths, ElementsAre(8000, 4000));
}

TEST(Augment, SpeedShiftsThePitchAndKeepsTheLength) {
  const Value item(test_tones(1, 10'000, 10'000), {.rate = 10'000});
  const Value faster = change_speed(item, 1.25, Resampler::Quality::high);
  EXPECT_FALSE(faster.padded());
  EXPECT_EQ(faster.tensor().slice(1, 8000).count_nonzero().item<int>(), 0);
  EXPECT_EQ(faster.tensor().size(1), 10'000);
  EXPECT_GT(snr_db(faster.tensor().slice(1, 300, 7700), test_tones(1, 7700, 8000).slice(1, 300)),
            60);
  const Value slower = change_speed(item, 0.8, Resampler::Quality::high);
  EXPECT_GT(snr_db(slower.tensor().slice(1, 300), test_tones(1, 10'000, 12'500).slice(1, 300)), 60);
}

TEST(EncodeAudio, KeepsWholeNumbersExactlyAndClips) {
  TempFolder folder;
  const Tensor samples =
      at::tensor({0.F, 0.75F, -1.F, 32767.F / 32768, 1.5F, -3.F, std::nanf("")}).unsqueeze(0);
  for (const AudioEncoding& encoding :
       {AudioEncoding{"wav", 16}, {"flac", 16}, {"wav", 24}, {"flac", 24}}) {
    const auto top = static_cast<float>(1 - std::exp2(1 - encoding.bits));
    const Tensor loaded =
        load_sound(folder.write("a", encode_audio(samples, 8000, encoding))).audio.tensor();
    EXPECT_TRUE(loaded[0].equal(at::tensor({0.F, 0.75F, -1.F, 32767.F / 32768, top, -1.F, 0.F})));
  }
  const Tensor loud = test_tones(2, 70'000, 8000) * 4;
  EXPECT_TRUE(load_sound(folder.write("b", encode_audio(loud, 8000, {"wav", 32})))
                  .audio.tensor()
                  .equal(loud));
  EXPECT_THROW(encode_audio(at::zeros({9, 10}), 8000, {"flac", 16}), BadItem);
}

}  // namespace
}  // namespace flowrun::test
