#include "nodes/audio/formats/decoded_cache.h"

#include <ATen/ATen.h>
#include <gmock/gmock.h>

#include "runtime/node.h"
#include "tests/support/audio_files.h"
#include "tests/support/temp_folder.h"

namespace flowrun::test {
namespace {

Tensor cached_crop(DecodedCache& cache, const std::string& path, std::uint64_t seed) {
  Random random(seed);
  return load_audio(*cache.open(path), {.seconds = 0.1}, random).audio.tensor();
}

TEST(DecodedCache, ChangesNoBitOfAnyCrop) {
  const TempFolder folder;
  DecodedCache cache(1 << 30);
  for (const int format : {SF_FORMAT_WAV | SF_FORMAT_PCM_24, SF_FORMAT_FLAC | SF_FORMAT_PCM_16,
                           SF_FORMAT_OGG | SF_FORMAT_VORBIS, SF_FORMAT_OGG | SF_FORMAT_OPUS,
                           SF_FORMAT_MPEG | SF_FORMAT_MPEG_LAYER_III}) {
    const std::string path =
        write_sound(folder / std::to_string(format), test_tones(2, 72'000, 24'000), 24'000, format);
    for (std::uint64_t seed = 0; seed < 10; ++seed) {
      EXPECT_TRUE(cached_crop(cache, path, seed)
                      .equal(load_sound(path, {.seconds = 0.1}, seed).audio.tensor()))
          << std::hex << format;
    }
  }
}

TEST(DecodedCache, KeepsFilesOnlyWhileThereIsRoom) {
  const TempFolder folder;
  DecodedCache cache(8000 * 4 * 3 / 2);
  std::vector<std::string> paths;
  for (const char* name : {"first.wav", "second.wav"}) {
    paths.push_back(write_sound(folder / name, test_tones(1, 8000, 8000), 8000));
    cached_crop(cache, paths.back(), 0);
    std::filesystem::resize_file(paths.back(), 0);
  }
  EXPECT_EQ(cached_crop(cache, paths[0], 1).size(1), 800);
  EXPECT_THROW(cached_crop(cache, paths[1], 1), BadItem);
}

}  // namespace
}  // namespace flowrun::test
