#include "nodes/audio/formats/decoder.h"

#include <ATen/ATen.h>
#include <gmock/gmock.h>
#include <sys/stat.h>

#include <cstdlib>

#include "runtime/files.h"
#include "runtime/node.h"
#include "tests/support/audio_files.h"
#include "tests/support/temp_folder.h"

namespace flowrun::test {
namespace {

using testing::Contains;
using testing::HasSubstr;
using testing::IsEmpty;

constexpr int wav16 = SF_FORMAT_WAV | SF_FORMAT_PCM_16;
constexpr int flac16 = SF_FORMAT_FLAC | SF_FORMAT_PCM_16;
constexpr int vorbis = SF_FORMAT_OGG | SF_FORMAT_VORBIS;
constexpr int opus = SF_FORMAT_OGG | SF_FORMAT_OPUS;
constexpr int mp3 = SF_FORMAT_MPEG | SF_FORMAT_MPEG_LAYER_III;

/// Reads at both ends and at random places of one open file.
void expect_crops_equal_full_decode(const std::string& path, double tolerance) {
  const Tensor whole = load_sound(path).audio.tensor();
  const auto file = open_audio(path);
  Random random(1);
  for (int i = 0; i < 30; ++i) {
    const std::int64_t count = 1 + random.below(3000);
    const std::int64_t last = whole.size(1) - count;
    const std::int64_t start = i < 6 ? (i % 2) * last : random.below(last + 1);
    const Tensor crop = at::empty({count, whole.size(0)});
    file->read(start, std::span(crop.data_ptr<float>(), crop.numel()));
    ASSERT_LE(max_difference(crop.t(), whole.narrow(1, start, count)), tolerance) << start;
  }
}

struct Encoded {
  std::string name;
  int format;
  double least_snr_db;
  double crop_tolerance;
};

class EveryFormat : public testing::TestWithParam<Encoded> {
 protected:
  TempFolder folder;
  Tensor tones = test_tones(2, 120'000, 24'000) + Random(3).normal({2, 120'000}) * 0.003;
  // The content decides, not the name.
  std::string sound_path = write_sound(folder / "sound.dat", tones, 24'000, GetParam().format);
};

TEST_P(EveryFormat, DecodesWholeAndInTime) {
  const LoadedAudio loaded = load_sound(sound_path);
  EXPECT_EQ(loaded.audio.audio().rate, 24'000);
  ASSERT_EQ(loaded.audio.tensor().sizes(), tones.sizes());
  EXPECT_GT(snr_db(loaded.audio.tensor(), tones), GetParam().least_snr_db);
  EXPECT_THAT(loaded.warnings, IsEmpty());
}

TEST_P(EveryFormat, CropsEqualTheFullDecode) {
  expect_crops_equal_full_decode(sound_path, GetParam().crop_tolerance);
}

TEST_P(EveryFormat, TruncatedFileGivesItsStartAndAWarning) {
  const std::string bytes = read_file(sound_path);
  const std::string cut = folder.write("cut", bytes.substr(0, (bytes.size() * 2 / 3) + 1));
  const LoadedAudio loaded = load_sound(cut);
  const Tensor start = loaded.audio.tensor();
  EXPECT_GT(start.size(1), 40'000);
  EXPECT_LE(max_difference(start, load_sound(sound_path).audio.tensor().slice(1, 0, start.size(1))),
            1e-6);
  EXPECT_THAT(loaded.warnings, Contains(HasSubstr("truncated")));
  EXPECT_THAT(load_sound(cut, {.seconds = 0.1}).warnings, Contains(HasSubstr("truncated")));
  expect_crops_equal_full_decode(cut, GetParam().crop_tolerance);
}

TEST_P(EveryFormat, DamageGivesAudioOrAReason) {
  const std::string bytes = read_file(sound_path);
  Random random(5);
  for (int round = 0; round < 6; ++round) {
    std::string damaged = bytes.substr(0, 20'000);
    for (int i = 0; i < 4; ++i) {
      damaged[random.below(round % 2 == 0 ? 64 : std::ssize(damaged))] =
          static_cast<char>(random.bits());
    }
    const std::string path = folder.write(std::to_string(round), damaged);
    EXPECT_NO_THROW(skip_reason(path, {.seconds = 0.05, .rate = 16'000}));
  }
}

INSTANTIATE_TEST_SUITE_P(Decoder, EveryFormat,
                         testing::Values(Encoded{"wav", wav16, 80, 0},
                                         Encoded{"flac", flac16, 80, 0},
                                         Encoded{"aiff", SF_FORMAT_AIFF | SF_FORMAT_PCM_24, 120, 0},
                                         Encoded{"caf", SF_FORMAT_CAF | SF_FORMAT_PCM_16, 80, 0},
                                         Encoded{"rf64", SF_FORMAT_RF64 | SF_FORMAT_PCM_16, 80, 0},
                                         Encoded{"w64", SF_FORMAT_W64 | SF_FORMAT_PCM_16, 80, 0},
                                         Encoded{"au", SF_FORMAT_AU | SF_FORMAT_ULAW, 30, 0},
                                         Encoded{"vorbis", vorbis, 15, 0},
                                         Encoded{"opus", opus, 15, 1e-4},
                                         Encoded{"mp3", mp3, 15, 1e-4}),
                         [](const auto& test) { return test.param.name; });

TEST(RealRecordings, CropsEqualTheFullDecode) {
  const std::string data = FLOWRUN_SOURCE_DIR "/../shared/data/";
  if (!std::filesystem::exists(data)) GTEST_SKIP() << "no recordings at " << data;
  expect_crops_equal_full_decode(data + "music/pieces/vibe_ace.ogg", 0);
  const TempFolder folder;
  for (const std::string name : {"12k.opus", "64k.opus", "32k.mp3", "128k.mp2"}) {
    SCOPED_TRACE(name);
    if (!convert_with_ffmpeg(data + "speech/ljspeech/LJ/LJ001-0001.flac",
                             {"-b:a", name.substr(0, name.find('.'))}, folder / name)) {
      GTEST_SKIP() << "needs ffmpeg";
    }
    expect_crops_equal_full_decode(folder / name, 1e-4);
  }
}

class OddFile : public testing::Test {
 protected:
  std::string bytes_of(int format, std::int64_t rate = 24'000) {
    return read_file(write_sound(folder / "clean", tones, rate, format));
  }
  Tensor clean() { return load_sound(folder / "clean").audio.tensor(); }
  LoadedAudio load_bytes(const std::string& bytes) {
    return load_sound(folder.write("odd", bytes));
  }

  TempFolder folder;
  Tensor tones = test_tones(1, 48'000, 24'000);
};

TEST_F(OddFile, WavSizesThatWereNeverFilledIn) {
  for (const std::string& size : {std::string(4, '\0'), std::string(4, '\xFF')}) {
    const LoadedAudio loaded = load_bytes(bytes_of(wav16).replace(4, 4, size).replace(40, 4, size));
    EXPECT_EQ(max_difference(loaded.audio.tensor(), clean()), 0);
    EXPECT_THAT(loaded.warnings, IsEmpty());
  }
}

TEST_F(OddFile, WavWithMoreThanItsHeaderSaysWarnsButATagDoesNot) {
  const std::string wav = bytes_of(wav16);
  EXPECT_THAT(load_bytes(wav + wav).warnings, Contains(HasSubstr("leaves out the last 96044")));
  EXPECT_THAT(load_bytes(wav + "ID3" + std::string(5000, 'x')).warnings, IsEmpty());
}

TEST_F(OddFile, FlacOfUnknownLengthOrBehindATag) {
  std::string flac = bytes_of(flac16);
  const std::string tag = std::string("ID3\3\0\0\0\0\0\x20", 10) + std::string(32, '\0');
  EXPECT_EQ(max_difference(load_bytes(tag + flac).audio.tensor(), clean()), 0);
  EXPECT_THAT(load_bytes(flac + "TAG" + std::string(125, ' ')).warnings, IsEmpty());
  const LoadedAudio loaded = load_bytes(flac.replace(22, 4, std::string(4, '\0')));
  EXPECT_EQ(max_difference(loaded.audio.tensor(), clean()), 0);
  EXPECT_THAT(loaded.warnings, IsEmpty());
  expect_crops_equal_full_decode(folder / "odd", 0);
}

TEST_F(OddFile, FlacThatUnderstatesItsLengthIsReadInFull) {
  const LoadedAudio loaded = load_bytes(bytes_of(flac16).replace(24, 2, "\x20\x00", 2));
  EXPECT_THAT(loaded.warnings, Contains(HasSubstr("leaves out its end")));
  EXPECT_EQ(max_difference(loaded.audio.tensor(), clean()), 0);
  expect_crops_equal_full_decode(folder / "odd", 0);
}

TEST_F(OddFile, DamageInTheMiddleIsNotPassedOver) {
  for (const int format : {flac16, vorbis, opus, mp3}) {
    tones = test_tones(1, 240'000, 24'000);
    std::string bytes = bytes_of(format);
    const std::string path =
        folder.write(std::to_string(format), bytes.replace(bytes.size() / 2, 2000, 2000, 'x'));
    EXPECT_TRUE(!skip_reason(path).empty() || !load_sound(path).warnings.empty()) << format;
  }
}

TEST_F(OddFile, JoinedFilesAreReadToTheEnd) {
  for (const int format : {vorbis, mp3}) {
    const std::string first = bytes_of(format);
    const LoadedAudio loaded = load_bytes(first + bytes_of(format));
    EXPECT_GE(loaded.audio.tensor().size(1), 96'000);
    expect_crops_equal_full_decode(folder / "odd", 1e-4);
    const std::string mixed = folder.write("mixed", first + bytes_of(format, 16'000));
    EXPECT_THAT(skip_reason(mixed), HasSubstr("changes on the way"));
  }
}

TEST_F(OddFile, Mp3WithoutXingHeaderIsWholeAndQuiet) {
  tones = at::cat({Random(1).normal({1, 24'000}) * 0.2, tones * 0.01, tones}, 1);
  bytes_of(wav16);
  for (const std::string quality : {"-q:a", "-b:a"}) {
    const std::string path = folder / (quality + ".mp3");
    if (!convert_with_ffmpeg(
            folder / "clean",
            {"-write_xing", "0", "-ac", "2", quality, quality == "-q:a" ? "4" : "8k"}, path)) {
      GTEST_SKIP() << "needs ffmpeg";
    }
    testing::internal::CaptureStderr();
    const LoadedAudio loaded = load_sound(path);
    EXPECT_GE(loaded.audio.tensor().size(1), tones.size(1) + 1105);
    EXPECT_THAT(loaded.warnings, IsEmpty());
    expect_crops_equal_full_decode(path, 1e-4);
    EXPECT_EQ(testing::internal::GetCapturedStderr(), "");
  }
}

TEST_F(OddFile, OpusSpeechModeIsExactFarIntoAFile) {
  tones = test_tones(1, 320'000, 8000);
  bytes_of(wav16, 8000);
  const std::string path = folder / "a.opus";
  if (!convert_with_ffmpeg(folder / "clean",
                           {"-b:a", "8k", "-application", "voip", "-compression_level", "0"},
                           path)) {
    GTEST_SKIP() << "needs ffmpeg";
  }
  expect_crops_equal_full_decode(path, 0);
}

TEST_F(OddFile, AacIsReadThroughFfmpegUnderAnyName) {
  bytes_of(wav16);
  if (!convert_with_ffmpeg(folder / "clean", {}, folder / "a.m4a")) GTEST_SKIP() << "needs ffmpeg";
  const std::string path = folder.write("-i 'a' $(b) concat:%d|.m4a", read_file(folder / "a.m4a"));
  EXPECT_GT(snr_db(load_sound(path).audio.tensor().slice(1, 0, 48'000), tones), 15);
  expect_crops_equal_full_decode(path, 0);
}

TEST_F(OddFile, WithoutFfmpegTheReasonSaysToInstallIt) {
  const std::string path = folder.write("a.m4a", std::string("\0\0\0\x1C"
                                                             "ftypM4A \0\0\0\0",
                                                             16));
  EXPECT_THAT(skip_reason(path), HasSubstr("FFmpeg"));
  // NOLINTBEGIN(concurrency-mt-unsafe): no other thread runs.
  const char* const before = std::getenv("PATH");
  const std::string search_path = before == nullptr ? "" : before;
  ::setenv("PATH", folder.path().c_str(), 1);
  EXPECT_THAT(skip_reason(path), HasSubstr("install ffmpeg"));
  ::setenv("PATH", search_path.c_str(), 1);
  // NOLINTEND(concurrency-mt-unsafe)
}

TEST_F(OddFile, OggSurroundComesInWavOrder) {
  const Tensor surround = at::zeros({6, 48'000});
  surround[1] = tones[0];  // Ogg's centre.
  const Tensor loaded =
      load_sound(write_sound(folder / "a", surround, 48'000, vorbis)).audio.tensor();
  EXPECT_EQ(loaded.norm(2, 1).argmax().item<int>(), 2);
}

TEST_F(OddFile, WhatHoldsNoAudioHasAReason) {
  EXPECT_EQ(skip_reason(folder.write("empty.mp3", "")), "empty file");
  EXPECT_THAT(skip_reason(folder.write("page.mp3", "<html>404</html>\n")), HasSubstr("not audio"));
  EXPECT_THAT(skip_reason(folder.write("head.wav", bytes_of(wav16).substr(0, 44))),
              HasSubstr("no samples"));
  ASSERT_EQ(::mkfifo((folder / "pipe.wav").c_str(), 0600), 0);
  EXPECT_THAT(skip_reason(folder / "pipe.wav"), HasSubstr("not a regular file"));
  EXPECT_THAT(skip_reason(folder.path()), HasSubstr("not a regular file"));
}

TEST_F(OddFile, AVanishedFileIsNoBadItem) {
  EXPECT_THROW(load_sound(folder / "gone.wav"), IoError);
}

TEST_F(OddFile, FormatsPastTheLimitsAreRefused) {
  EXPECT_THAT(skip_reason(write_sound(folder / "slow", tones, 1), {.rate = 48'000}),
              HasSubstr("rate of 1 Hz"));
  EXPECT_THAT(skip_reason(write_sound(folder / "wide", at::zeros({65, 10}), 8000)),
              HasSubstr("65 channels"));
  const std::string path = write_sound(folder / "long", at::zeros({1, 800'000}), 1000);
  EXPECT_THAT(skip_reason(path, {.rate = 768'000}), HasSubstr("too long"));
}

TEST_F(OddFile, SampleValuesAreChecked) {
  EXPECT_THAT(skip_reason(write_sound(folder / "a", tones * 32768, 8000)), HasSubstr("absurd"));
  EXPECT_THAT(load_sound(write_sound(folder / "b", tones * 10, 8000)).warnings,
              Contains(HasSubstr("full scale")));
  for (const double value : {std::nan(""), -std::numeric_limits<double>::infinity()}) {
    tones[0][777] = value;
    EXPECT_THAT(skip_reason(write_sound(folder / "c", tones, 8000)), HasSubstr("non-finite"));
  }
}

}  // namespace
}  // namespace flowrun::test
