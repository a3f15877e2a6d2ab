#include "nodes/audio/formats/load.h"

#include <ATen/ATen.h>
#include <gmock/gmock.h>

#include <set>

#include "nodes/audio/formats/generated.h"
#include "nodes/audio/signal/items.h"
#include "tests/support/audio_files.h"
#include "tests/support/temp_folder.h"

namespace flowrun::test {
namespace {

using testing::ElementsAre;

TEST(LoadAudio, CropsReachEveryPosition) {
  const TempFolder folder;
  const std::string path = write_sound(folder / "a.wav", at::arange(14.0).unsqueeze(0) / 16, 1000);
  const auto start = [&](AudioRequest::Crop crop, int seed) {
    return load_sound(path, {.seconds = 0.01, .crop = crop}, seed)
               .audio.tensor()[0][0]
               .item<float>() *
           16;
  };
  std::set<float> starts;
  for (int seed = 0; seed < 50; ++seed) starts.insert(start(AudioRequest::Crop::random, seed));
  EXPECT_THAT(starts, ElementsAre(0, 1, 2, 3, 4));
  EXPECT_EQ(start(AudioRequest::Crop::start, 1), 0);
  EXPECT_EQ(start(AudioRequest::Crop::center, 1), 2);
}

TEST(LoadAudio, ShortFilesArePaddedKeptOrSkipped) {
  const TempFolder folder;
  const std::string path = write_sound(folder / "a.wav", test_tones(1, 800, 8000), 8000);
  const Value padded = load_sound(path, {.seconds = 1, .rate = 24'000, .channels = 2}).audio;
  EXPECT_THAT(padded.tensor().sizes().vec(), ElementsAre(2, 24'000));
  EXPECT_THAT(padded.audio().lengths, ElementsAre(2400));
  EXPECT_FALSE(padded.tensor().slice(1, 2400).any().item<bool>());
  EXPECT_EQ(load_sound(path, {.seconds = 1, .if_short = AudioRequest::Short::keep})
                .audio.tensor()
                .size(1),
            800);
  EXPECT_THAT(skip_reason(path, {.seconds = 1, .if_short = AudioRequest::Short::skip}),
              testing::HasSubstr("too short: 0.1 s"));
}

TEST(LoadAudio, CropsOfAnyRateResampleToOneLength) {
  const TempFolder folder;
  for (const std::int64_t rate : {8000, 11'025, 22'050, 24'000, 44'101, 96'000}) {
    const std::string path = write_sound(folder / "a.wav", test_tones(1, rate / 2, rate), rate);
    for (const double seconds : {0.0333, 0.12345, 0.777}) {
      const std::int64_t length = std::llround(seconds * 24'000);
      EXPECT_EQ(Resampler()
                    .convert(load_sound(path, {.seconds = seconds}).audio, 24'000)
                    .tensor()
                    .size(1),
                length);
      EXPECT_EQ(load_sound(path, {.seconds = seconds, .rate = 24'000}).audio.tensor().size(1),
                length);
    }
  }
}

TEST(LoadAudio, AResampledCropHasNoEdgeEffects) {
  const TempFolder folder;
  const std::string path = write_sound(folder / "a.wav", test_tones(2, 44'100, 44'100), 44'100);
  for (const auto engine : {Resampler::Engine::soxr, Resampler::Engine::libsamplerate}) {
    const Value crop = load_sound(path, {.seconds = 0.2,
                                         .crop = AudioRequest::Crop::center,
                                         .rate = 24'000,
                                         .resampler = {engine}})
                           .audio;
    EXPECT_LT(max_difference(crop.tensor(), test_tones(2, 24'000, 24'000).narrow(1, 9600, 4800)),
              1e-4);
  }
}

TEST(LoadAudio, SilentCropsAreDrawnAgain) {
  const TempFolder folder;
  const Tensor half_silent = at::cat({at::zeros({1, 8000}), test_tones(1, 16'000, 8000)}, 1);
  const std::string path = write_sound(folder / "a.wav", half_silent, 8000);
  const auto silent_crops = [&](std::optional<double> threshold) {
    int count = 0;
    for (int seed = 0; seed < 40; ++seed) {
      const Value crop =
          load_sound(path, {.seconds = 0.1, .redraw_below_db = threshold}, seed).audio;
      count += level_db(crop.tensor()) < -60 ? 1 : 0;
    }
    return count;
  };
  EXPECT_GT(silent_crops({}), 5);
  EXPECT_EQ(silent_crops(-60), 0);
  const std::string silence = write_sound(folder / "b.wav", at::zeros({1, 8000}), 8000);
  EXPECT_EQ(skip_reason(silence, {.seconds = 0.1, .redraw_below_db = -60}), "");
}

TEST(GeneratedAudio, ClipsAreAudibleDistinctAndRepeatable) {
  const std::vector<std::string> names = generated_clip_names("audio");
  ASSERT_EQ(names.size(), 400);
  std::set<double> levels;
  for (std::size_t i = 0; i < names.size(); i += 10) {
    const std::string path = "builtin:" + names[i];
    const Tensor clip = load_sound(path).audio.tensor();
    EXPECT_LT(clip.abs().max().item<float>(), 1);
    EXPECT_GT(level_db(clip), -35);
    levels.insert(level_db(clip));
    const Value crop = load_sound(path, {.seconds = 1, .crop = AudioRequest::Crop::center}).audio;
    EXPECT_TRUE(crop.tensor().equal(clip.narrow(1, 36'000, 24'000)));
  }
  EXPECT_EQ(levels.size(), 40);
  EXPECT_NE(skip_reason("builtin:speech/999"), "");
}

}  // namespace
}  // namespace flowrun::test
