// The data and audio nodes in graphs that the executor runs.
#include "runtime/files.h"

#include <ATen/ATen.h>
#include <fmt/format.h>
#include <gmock/gmock.h>

#include "tests/support/audio_files.h"
#include "tests/support/run_graph.h"

namespace flowrun::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

class DataGraph : public testing::Test {
 protected:
  DataGraph() {
    for (int i = 0; i < 5; ++i) {
      write_sound(folder / fmt::format("data/{}.wav", i), test_tones(1, 400 * (i + 1), 8000), 8000);
    }
  }

  /// `rest` follows the options of the node `load`.
  Outcome run(const std::string& rest, std::vector<std::string> overrides = {}) {
    const std::string start = fmt::format(R"(
      [flow.f]
      [f.files]
      type = "files"
      path = "{}"
      shuffle = false
      [f.load]
      type = "load_audio"
      in = "files"
      )",
                                          (folder / "data").string());
    return run_graph_text(folder, start + rest, {.overrides = std::move(overrides)});
  }

  static std::vector<std::string> texts(const Outcome& outcome, const std::string& wire) {
    std::vector<std::string> all;
    for (const Value& batch : outcome.probed.at(wire)) {
      for (const Value& text : batch.list()) all.push_back(text.text());
    }
    return all;
  }

  std::vector<std::string> files_in(const std::string& name) {
    std::vector<std::string> files;
    for (const auto& entry : std::filesystem::directory_iterator(folder / name)) {
      files.push_back(entry.path().filename());
    }
    std::ranges::sort(files);
    return files;
  }

  TempFolder folder;
  std::string names_in_pairs = R"(
    [f.data]
    type = "batch"
    in = { audio = "load", name = "files.name" }
    size = 2
    [f.probe]
    type = "probe"
    in = { name = "data.name", size = "data.size" }
    )";
};

TEST_F(DataGraph, TheLastBatchIsKeptDroppedOrFilled) {
  EXPECT_THAT(run(names_in_pairs).numbers("size"), ElementsAre(2, 2, 1));
  EXPECT_THAT(run(names_in_pairs, {"f.data.last=drop"}).numbers("size"), ElementsAre(2, 2));
  EXPECT_THAT(run(names_in_pairs, {"f.data.last=fill"}).numbers("size"), ElementsAre(2, 2, 2));
}

TEST_F(DataGraph, EachEpochIsAnotherOrderOfAllFiles) {
  const std::vector<std::string> sorted = texts(run(names_in_pairs), "name");
  EXPECT_THAT(sorted, ElementsAre("0.wav", "1.wav", "2.wav", "3.wav", "4.wav"));
  const auto both = texts(run(names_in_pairs, {"f.files.shuffle=true", "flow.f.steps=6"}), "name");
  ASSERT_EQ(both.size(), 10);
  const std::vector first(both.begin(), both.begin() + 5);
  const std::vector second(both.begin() + 5, both.end());
  EXPECT_THAT(first, testing::UnorderedElementsAreArray(sorted));
  EXPECT_THAT(second, testing::UnorderedElementsAreArray(sorted));
  EXPECT_NE(first, second);
}

TEST_F(DataGraph, ManifestColumnsAreOutputsAndMissingFilesAreSkipped) {
  const auto manifest =
      folder.write("data/m.csv", "Label;path;bpm\nb;1.wav;9,5\nx;no.wav;1\na;0.wav;8\n");
  const Outcome outcome = run(R"(
    [f.data]
    type = "batch"
    in = { audio = "load", label = "files.label", bpm = "files.bpm" }
    size = 3
    [f.probe]
    type = "probe"
    in = { label = "data.label", bpm = "data.bpm" }
    )",
                              {"f.files.path=" + manifest.string()});
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_THAT(texts(outcome, "label"), ElementsAre("a", "b"));
  EXPECT_TRUE(outcome.probed.at("bpm")[0].tensor().equal(at::tensor({8.F, 9.5F})));
  EXPECT_THAT(read_file(folder / "run/skipped.csv"), HasSubstr("no.wav"));
}

TEST_F(DataGraph, MistakesEndWithStatusTwoAndTheFix) {
  const auto fails = [&](const std::string& change, const std::string& advice) {
    const Outcome outcome = run(names_in_pairs, {change});
    EXPECT_EQ(outcome.status, 2);
    EXPECT_THAT(outcome.err, HasSubstr(advice));
  };
  fails(R"(f.files.path=[{ path = "a", weight = 0 }])", "weights above 0");
  fails("f.files.extensions=wav", R"(["wav", "flac"])");
  write_sound(folder / "data/1.wav", test_tones(1, 400, 16'000), 16'000);
  fails("f.data.size=2", "`resample`");
}

TEST_F(DataGraph, AugmentationsWorkOnItemsAndOnBatches) {
  const Outcome outcome = run(R"(
    seconds = 0.04
    [f.flipped]
    type = "polarity"
    in = "load"
    [f.same]
    type = "speed"
    in = "flipped"
    probability = 0
    [f.data]
    type = "batch"
    in = { clean = "load", flipped = "same" }
    size = 5
    [f.gain]
    type = "gain"
    in = "data.clean"
    db = [-12, -6]
    [f.noise]
    type = "add_noise"
    in = "data.clean"
    snr_db = [20]
    [f.probe]
    type = "probe"
    in = { clean = "data.clean", flipped = "data.flipped", gain = "gain", noise = "noise" }
    )");
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  const auto seen = [&](const std::string& wire) { return outcome.probed.at(wire)[0].tensor(); };
  EXPECT_TRUE(seen("flipped").equal(-seen("clean")));
  const Tensor db = 20 * at::log10(seen("gain").norm(2, 2) / seen("clean").norm(2, 2));
  EXPECT_GE(db.min().item<double>(), -12);
  EXPECT_LE(db.max().item<double>(), -6);
  EXPECT_GT(db.std().item<double>(), 0.1);
  EXPECT_NEAR(snr_db(seen("noise"), seen("clean")), 20, 0.5);
}

TEST_F(DataGraph, WriteAudioKeepsTheFirstAndTheNewestSteps) {
  const Outcome outcome = run(names_in_pairs + R"(
    [f.listen]
    type = "write_audio"
    in = { a = "data.audio", b = "data.audio / 2" }
    items = 1
    keep = 2
    )",
                              {"flow.f.steps=5"});
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_THAT(files_in("run/audio"),
              ElementsAre("step-00000001", "step-00000004", "step-00000005"));
  EXPECT_THAT(files_in("run/audio/step-00000001"), ElementsAre("0-a.wav", "0-b.wav"));
  const Tensor written = load_sound(folder / "run/audio/step-00000001/0-a.wav").audio.tensor();
  EXPECT_LT(max_difference(written, test_tones(1, 400, 8000)), 1.0 / 32768);
  EXPECT_THAT(outcome.out, HasSubstr("step-00000005"));
}

TEST_F(DataGraph, WriteAudioNamesOrNumbersEveryItemInAFolder) {
  const std::string graph = names_in_pairs + fmt::format(R"(
    [f.write]
    type = "write_audio"
    in.audio = "data.audio"
    format = "flac"
    folder = "{}"
    )",
                                                         (folder / "out").string());
  ASSERT_EQ(run(graph).status, 0);
  EXPECT_THAT(files_in("out"),
              testing::AllOf(testing::SizeIs(5), testing::Contains("00000004.flac")));
  std::filesystem::remove_all(folder / "out");
  ASSERT_EQ(run(graph, {"f.write.in.name=data.name"}).status, 0);
  EXPECT_THAT(files_in("out"), ElementsAre("0.flac", "1.flac", "2.flac", "3.flac", "4.flac"));

  std::filesystem::copy(folder / "data/0.wav", folder / "data/0.mp3");
  const Outcome clash = run(graph, {"f.write.in.name=data.name"});
  EXPECT_EQ(clash.status, 2);
  EXPECT_THAT(clash.err, HasSubstr("files.unique_name"));
}

}  // namespace
}  // namespace flowrun::test
