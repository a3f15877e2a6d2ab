// Runs over the recordings in ../shared/data/awkward, where there are any.
#include <ATen/ATen.h>
#include <gmock/gmock.h>

#include "nodes/corpus/listing.h"
#include "nodes/corpus/manifest/layout.h"
#include "runtime/files.h"
#include "tests/support/audio_files.h"

namespace flowrun::test {
namespace {

struct AwkwardFile {
  std::string path;
  std::string expected;
  std::string lag;
  std::string snr_db;  ///< Of FFmpeg's decode against the reference.
};

void expect_reference(const AwkwardFile& file, const Tensor& reference) {
  const LoadedAudio loaded = load_sound(file.path, {.rate = 24'000, .channels = 1});
  const Tensor clip = loaded.audio.tensor().slice(1, std::stoi(file.lag)).slice(1, 0, 24'000);
  const Tensor wanted = reference.slice(1, 0, clip.size(1));
  if (file.expected == "partial or skip") {
    EXPECT_THAT(loaded.warnings, testing::Contains(testing::HasSubstr("truncated")));
  } else {
    EXPECT_EQ(clip.size(1), 24'000);
  }
  // A surround mix scales its centre channel.
  const Tensor scaled =
      file.path.ends_with("5_1.wav") ? clip * (wanted.norm() / clip.norm()) : clip;
  EXPECT_GT(snr_db(scaled, wanted), std::min(std::stod(file.snr_db), 100.0) - 1);
}

TEST(AwkwardRecordings, EachHasItsExpectedOutcome) {
  const std::string folder = FLOWRUN_SOURCE_DIR "/../shared/data/awkward/";
  if (!std::filesystem::exists(folder)) GTEST_SKIP() << "no recordings at " << folder;
  const Tensor reference = load_sound(folder + "reference.wav").audio.tensor();
  const auto listed = list_files({folder});
  std::set<std::string_view> names;
  for (std::int64_t row = 0; row < listed->files.size(); ++row)
    names.insert(listed->files.name(row));

  std::istringstream table(read_file(folder + "expected.csv"));
  std::string line;
  std::getline(table, line);
  for (std::vector<std::string> cells; std::getline(table, line);) {
    split_cells(line, ',', cells);
    SCOPED_TRACE(cells[0]);
    const AwkwardFile file{folder + cells[0], cells[1], cells[7], cells[8]};
    EXPECT_EQ(names.contains(cells[0]), file.expected != "ignore");
    if (file.expected == "ignore") continue;
    const std::string reason = skip_reason(file.path);
    if (file.expected == "same or skip" && reason.find("install ffmpeg") != std::string::npos)
      continue;
    EXPECT_EQ(!reason.empty(), file.expected == "skip with reason") << reason;
    if (reason.empty() && file.expected != "valid edge case") expect_reference(file, reference);
  }
}

}  // namespace
}  // namespace flowrun::test
