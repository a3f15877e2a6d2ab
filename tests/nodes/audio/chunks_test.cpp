#include <ATen/ATen.h>
#include <gmock/gmock.h>

#include <set>

#include "nodes/audio/signal/timeline.h"
#include "runtime/files.h"
#include "tests/support/audio_files.h"
#include "tests/support/run_graph.h"

namespace flowrun::test {
namespace {

TEST(Timeline, KeepsEachChunkWithinOneFile) {
  const std::vector<double> durations = {25, 10, 47.5};
  const Timeline timeline(durations, 10);
  EXPECT_EQ(timeline.chunks(), 8);
  const auto place = [&](std::int64_t chunk, double shift) {
    const auto [file, start] = timeline.place_of(chunk, shift);
    return std::pair<std::int64_t, double>(file, start);
  };
  EXPECT_THAT(place(0, -3), testing::Pair(0, 2));
  EXPECT_THAT(place(2, -1), testing::Pair(0, 14));
  EXPECT_THAT(place(2, 1), testing::Pair(1, 0));
  EXPECT_THAT(place(3, 2), testing::Pair(2, 2));
  EXPECT_THAT(place(7, 5), testing::Pair(2, 35));
}

class AudioChunks : public testing::Test {
 protected:
  /// A ramp from `level` on, which tells both the file and the place in it.
  void write_ramp(const std::string& name, double level, double seconds) {
    write_sound(folder / "set" / name, (at::arange(seconds * 1000) / 100'000 + level).unsqueeze(0),
                1000);
  }

  Outcome run(std::vector<std::string> overrides = {}) {
    overrides.push_back("data=" + (folder / "set").string());
    return run_graph_text(folder, R"toml(
params.data = { type = "path" }
[flow.train]
[train]
files = { type = "audio_chunks", path = "${data}", seconds = 2, max_seconds = 9, aliases.prompt = "caption", max_bad_share = 1 }
words = { type = "tokenize", in = "files.prompt", length = 3 }
load  = { type = "load_audio", in = { path = "files", start = "files.start" }, seconds = 2 }
data  = { type = "batch", size = 1, in = { audio = "load", start = "files.start", prompt = "files.prompt", ids = "words" } }
seen  = { type = "probe", in = { level = "min(data.audio) - data.start / 100", prompt = "at(data.prompt, 0)" } })toml",
                          {.overrides = overrides});
  }

  static std::set<std::pair<std::string, std::int64_t>> captions_by_level(const Outcome& outcome) {
    std::set<std::pair<std::string, std::int64_t>> pairs;
    for (std::size_t i = 0; i < outcome.probed.at("level").size(); ++i) {
      pairs.emplace(outcome.probed.at("prompt")[i].literal().str(),
                    std::llround(outcome.probed.at("level")[i].number() * 1000));
    }
    return pairs;
  }

  TempFolder folder;
};

TEST_F(AudioChunks, AudioAndCaptionComeFromOneFileAndWhatIsMissingIsReported) {
  const std::vector<std::pair<std::string, double>> files = {{"a", 4.5}, {"b", 7},    {"c", 6},
                                                             {"d", 6},   {"long", 9}, {"short", 1}};
  double level = 0;
  for (const auto& [name, seconds] : files)
    write_ramp("audios/" + name + ".wav", level += 0.1, seconds);
  folder.write("set/audios/junk.wav", "no audio");
  folder.write("set/metadata/a.json", R"({"prompt": "slow piano"})");
  folder.write("set/audios/b.json", R"({"Caption": ["drums", "more"]})");
  folder.write("set/metadata/d.json", R"({"prompt": " "})");
  const Outcome outcome = run();
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_THAT(captions_by_level(outcome),
              testing::ElementsAre(testing::Pair(testing::HasSubstr("slow piano"), 100),
                                   testing::Pair(testing::HasSubstr("drums"), 200)));
  EXPECT_THAT(outcome.err, testing::HasSubstr("2 files are left out"));
  EXPECT_THAT(read_file(folder / "run/skipped.csv"),
              testing::AllOf(testing::ContainsRegex("c.wav.*'prompt' or 'caption'"),
                             testing::ContainsRegex("d.wav.*caption is empty"),
                             testing::HasSubstr("junk.wav")));
}

TEST_F(AudioChunks, CaptionsComeFromNamesOnlyWhenAsked) {
  write_ramp("jazz/solo_trumpet-03.wav", 0.1, 4);
  write_ramp("808.wav", 0.2, 4);
  EXPECT_EQ(run().status, 2);
  const Outcome named = run({"train.files.from_name.prompt=if_no_file_has_it"});
  EXPECT_THAT(named.err, testing::HasSubstr("made from the files' names"));
  EXPECT_THAT(captions_by_level(named),
              testing::ElementsAre(testing::Pair("\"808\"", 200),
                                   testing::Pair("\"jazz solo trumpet\"", 100)));
  folder.write("set/808.json", R"({"prompt": "kick"})");
  EXPECT_THAT(captions_by_level(run({"train.files.from_name.prompt=if_no_file_has_it"})),
              testing::ElementsAre(testing::Pair("\"kick\"", 200)));
  EXPECT_THAT(run({"train.files.seconds=5"}).err, testing::HasSubstr("all 2 files are left out"));
}

}  // namespace
}  // namespace flowrun::test
