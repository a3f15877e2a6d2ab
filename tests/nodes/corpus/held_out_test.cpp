#include <fmt/format.h>

#include <algorithm>

#include "nodes/io/recording.h"
#include "runtime/files.h"
#include "tests/support/audio_files.h"
#include "tests/support/audio_run.h"
#include "tests/support/program.h"

namespace flowrun::test {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::IsSubsetOf;
using testing::SizeIs;

class HeldOut : public AudioRun {
 protected:
  static std::vector<std::string> on_both_sides(const std::string& trained,
                                                const std::string& scored) {
    std::vector<std::string> both;
    std::ranges::set_intersection(listed(trained, "train"), listed(scored, "valid"),
                                  std::back_inserter(both));
    return both;
  }

  static void convert(const fs::path& from, const fs::path& to, std::int64_t rate = 8000) {
    write_sound(to, load_sound(from, {.rate = rate}).audio.tensor(), rate,
                SF_FORMAT_FLAC | SF_FORMAT_PCM_16);
  }
};

TEST(RecordingOf, DropsExtensionAndChunkButNoOtherNumber) {
  EXPECT_EQ(recording_of(name_of_chunk("a/b.wav", 12)), "a/b");
  EXPECT_EQ(recording_of("a/b-chunk000012-latent.npy"), "a/b");
  EXPECT_EQ(recording_of("talk_chunk_3.flac"), "talk");
  EXPECT_EQ(recording_of("song-000123.safetensors"), "song");
  EXPECT_EQ(recording_of("anna-000123.wav"), "anna-000123");
  EXPECT_EQ(recording_of("talk/chunk3.wav"), "talk/chunk3");
  EXPECT_EQ(recording_key("x/a/b.wav", 2), recording_key("a/b.flac", 2));
  EXPECT_NE(recording_key("c/b.wav", 2), recording_key("a/b.wav", 2));
}

TEST_F(HeldOut, TrainingLeavesOutTheValidationFilesUnderAnyName) {
  record("takes", 8);
  record("takes/held", 5, 100);
  fs::copy_file("takes/held/take100.wav", "takes/copy.wav");
  fs::create_symlink("held/take101.wav", "takes/link.wav");
  convert("takes/held/take102.wav", "takes/other/take102.flac", 16'000);
  record("takes/namesake", 1, 103, /*seed=*/1);

  const Outcome outcome = train({"valid_data=takes/held"});
  ASSERT_THAT(outcome, Succeeds());
  EXPECT_THAT(outcome.out, HasSubstr("Training leaves out 8 files"));
  EXPECT_THAT(listed("run", "train"), ElementsAre("take0", "take1", "take103", "take2", "take3",
                                                  "take4", "take5", "take6", "take7"));
}

TEST_F(HeldOut, ASpeakerIsDroppedHoweverItsNumberIsWrittenAndATypoIsRefused) {
  record("takes", 4);
  record("held", 1, 100);
  folder.write("takes/all.jsonl", R"({"path": "take0.wav", "speaker": 1}
{"path": "take1.wav", "speaker": "2"}
{"path": "take2.wav", "speaker": 2}
{"path": "take3.wav", "speaker": "3"}
)");
  const auto without = [&](const std::string& speaker) {
    return train({"data=takes/all.jsonl", "valid_data=held",
                  fmt::format("train.files.drop={{speaker=[{}]}}", speaker)});
  };
  EXPECT_THAT(without("2, 22"), IsRefused("22"));
  ASSERT_THAT(without("2"), Succeeds());
  EXPECT_THAT(listed("run", "train"), ElementsAre("take0", "take3"));
}

TEST_F(HeldOut, SwitchingValidationOffChangesNoTrainingData) {
  record("takes", 4);
  record("takes/held", 2, 4);
  ASSERT_THAT(train({"valid_data=takes/held", "train.score.when=false"}), Succeeds());
  EXPECT_THAT(listed("run", "train"), SizeIs(4));
}

TEST_F(HeldOut, ValidationThatHoldsAllTrainingDataAndMoreIsRefused) {
  record("takes/near", 4);
  record("takes/far", 4, 4);
  EXPECT_THAT(train({"data=takes/near", "valid_data=takes"}), IsRefused("valid.files.keep_apart"));
  EXPECT_THAT(train({"data=takes/near", "valid_data=takes", "valid.files.keep_apart=false"}),
              Succeeds());
}

TEST_F(HeldOut, PartsThatOverlapAndSharesThatDifferStayApart) {
  record("takes/a", 30);
  record("takes/b", 30, 30);
  ASSERT_THAT(train({R"(data=["takes", "takes/b"])"}), Succeeds());
  EXPECT_THAT(on_both_sides("run", "run"), IsEmpty());
  ASSERT_THAT(train({"valid.files.valid_share=0.25"}, {.out = "wide", .stop_at = 2}), Succeeds());
  ASSERT_THAT(train({"valid.files.valid_share=0.25"}, {.out = "wide"}), Succeeds());
  EXPECT_THAT(listed("wide", "valid"), SizeIs(15));
  EXPECT_THAT(listed("wide", "train"), SizeIs(45));
}

TEST_F(HeldOut, TheSplitIsTheSameInAnyFormatAndFromAnyRoot) {
  record("takes", 60);
  std::string list;
  for (int i = 0; i < 60; ++i) {
    convert(fmt::format("takes/take{}.wav", i), fmt::format("deep/er/take{}.flac", i));
    list += fmt::format("deep/er/take{}.flac\n", i);
  }
  folder.write("list.txt", list);
  ASSERT_THAT(train({}), Succeeds());
  ASSERT_THAT(train({"data=list.txt"}, {.out = "other"}), Succeeds());
  EXPECT_THAT(listed("run", "valid"), SizeIs(3));
  EXPECT_EQ(listed("other", "valid"), listed("run", "valid"));
}

TEST_F(HeldOut, NoFileThatWasTrainedOnIsScoredAfterTheDataGrows) {
  record("takes", 40);
  ASSERT_THAT(train({"train.files.split_by=name", "valid.files.split_by=name"}, {.out = "base"}),
              Succeeds());
  ASSERT_THAT(train({}, {.stop_at = 2}), Succeeds());
  const std::set<std::string> held = listed("run", "valid");
  record("takes", 60, 40);

  ASSERT_THAT(train({}, {.accept_changes = true}), Succeeds());
  EXPECT_EQ(listed("run", "valid"), held);

  ASSERT_THAT(train({"init=base"}, {.out = "tuned", .stop_at = 2}), Succeeds());
  const std::set<std::string> of_tuned = listed("tuned", "valid");
  EXPECT_THAT(of_tuned, SizeIs(5));
  EXPECT_THAT(on_both_sides("base", "tuned"), IsEmpty());
  fs::remove_all("base");
  ASSERT_THAT(train({"init=base"}, {.out = "tuned"}), Succeeds());
  EXPECT_EQ(listed("tuned", "valid"), of_tuned);
}

TEST_F(HeldOut, ASingleRecordingIsTrainedOnAndGetsNoScore) {
  record("takes", 1);
  convert("takes/take0.wav", "takes/take0.flac");
  const Outcome outcome = train({});
  ASSERT_THAT(outcome, Succeeds());
  EXPECT_THAT(outcome.err, HasSubstr("single recording"));
  EXPECT_THAT(logged("run", "valid/loss"), IsEmpty());
  EXPECT_FALSE(fs::exists("run/checkpoints/best"));
}

TEST_F(HeldOut, RunFoldersAreNoData) {
  record("takes", 4);
  const std::string listen = "[valid.listen]\ntype = 'write_audio'\nin = 'data.audio'\n";
  ASSERT_THAT(train({}, {.out = "takes/run", .stop_at = 2}, listen), Succeeds());
  ASSERT_TRUE(fs::exists("takes/run/audio"));
  ASSERT_THAT(train({"init=takes/run"}, {.flow = "valid", .out = "takes/scores"}, listen),
              Succeeds());
  ASSERT_TRUE(fs::exists("takes/scores/audio"));
  ASSERT_THAT(train({}, {.out = "takes/run"}, listen), Succeeds());
  EXPECT_THAT(listed("takes/run", "train"), IsSubsetOf({"take0", "take1", "take2", "take3"}));
}

TEST_F(HeldOut, ShardsBesideLooseFilesMustBeWhereThoseCameFrom) {
  record("source", 4);
  fs::create_directory("takes");
  ASSERT_EQ(Program({"tar", "-cf", "takes/all.tar", "source"}).wait(), 0);
  record("takes", 3);
  EXPECT_THAT(train({}), IsRefused("all.tar/source/take3.wav"));
  record("takes", 1, 3);
  ASSERT_THAT(train({}), Succeeds());
  EXPECT_THAT(listed("run", "train"), SizeIs(3));
}

TEST_F(HeldOut, BestFollowsTheValidationInForceAndKeepsTheFormerOne) {
  record("takes", 4);
  record("quiet", 1, 4);
  write_sound("loud/a.wav", Random(1).normal({1, 800}), 8000);
  ASSERT_THAT(train({"valid_data=quiet", "steps=12"}, {.stop_at = 4}), Succeeds());

  // Neither another metric nor another interval makes it another score.
  const Outcome same = train(
      {"valid_data=quiet", "steps=12", "valid.means.in.level=mean(fake)", "train.score.every=1"},
      {.stop_at = 4});
  EXPECT_THAT(same.out, testing::Not(HasSubstr("chosen anew")));
  EXPECT_EQ(fs::read_symlink("run/checkpoints/best"), "step-00000004");

  ASSERT_THAT(train({"valid_data=loud", "steps=12", "train.save.keep=1"}), Succeeds());
  const std::vector<double> scores = logged("run", "valid/loss");
  ASSERT_GT(scores.back(), scores[1]);
  EXPECT_EQ(fs::read_symlink("run/checkpoints/best"), "step-00000012");
  EXPECT_TRUE(fs::exists("run/checkpoints/step-00000004"));
}

TEST_F(HeldOut, StoredChunksGoByTheirRecordingAndLongPiecesAreTaken) {
  record("music", 8);
  write_sound("long/a.wav", 0.1 * Random(0).normal({1, 301'000}), 1000);
  ASSERT_THAT(recipe("encodec", {"steps=1", "validate=false"}, {.out = "codec"}), Succeeds());
  ASSERT_THAT(
      recipe("jen1", {"data=music", "captions=names", "codec=codec", "chunk=0.1", "output=stored"},
             {.flow = "store"}),
      Succeeds());
  ASSERT_THAT(
      recipe("jen1", {"stored=true", "data=stored", "codec=codec", "steps=1"}, {.out = "run"}),
      Succeeds());
  EXPECT_THAT(listed("run", "valid"), SizeIs(2));
  EXPECT_THAT(on_both_sides("run", "run"), IsEmpty());

  const Outcome of_long =
      recipe("jen1", {"data=long", "captions=names", "codec=codec", "steps=1", "validate=false"},
             {.out = "b"});
  EXPECT_THAT(of_long.out, HasSubstr("Flow train: 1505 items")) << of_long.err;
}

}  // namespace
}  // namespace flowrun::test
