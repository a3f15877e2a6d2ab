#include <ATen/ATen.h>
#include <gmock/gmock.h>

#include "tests/support/run_graph.h"

namespace flowrun::test {
namespace {

class EncodecRecipe : public testing::Test {
 protected:
  Outcome run(const std::string& name, std::vector<std::string> overrides = {},
              RunSettings settings = {}, const std::string& preset = "tiny") {
    settings.out = folder / name;
    settings.threads = 2;
    Outcome outcome =
        run_graph_file(shipped_graph("encodec.toml"), {std::move(overrides), preset, settings});
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    return outcome;
  }

  auto checkpoint(const std::string& name, std::vector<std::string> overrides = {},
                  RunSettings settings = {}) {
    run(name, std::move(overrides), std::move(settings));
    return latest_checkpoint_files(folder / name);
  }

  TempFolder folder;
};

TEST_F(EncodecRecipe, GivesTheSameBytesOnAnyDataThreadsButNotFromAnotherSeed) {
  const auto usual = checkpoint("usual");
  EXPECT_EQ(checkpoint("serial", {}, {.serial = true}), usual);
  EXPECT_EQ(checkpoint("five", {}, {.data_threads = 5}), usual);
  EXPECT_NE(checkpoint("reseeded", {"seed=1"}).at("codec.safetensors"),
            usual.at("codec.safetensors"));
}

TEST_F(EncodecRecipe, ValidationChangesNothingInTraining) {
  const auto with = checkpoint("with");
  const auto without = checkpoint("without", {"validate=false"});
  for (const char* file : {"codec.safetensors", "codec_ema.safetensors", "critic.safetensors"}) {
    EXPECT_EQ(with.at(file), without.at(file)) << file;
  }
}

TEST_F(EncodecRecipe, LogsScoresFromBeforeTheFirstStepAndImprovesOnThem) {
  run("run", {"steps=60", "lr=3e-3"});
  const std::vector<nlohmann::json> lines = read_metrics(folder / "run");
  EXPECT_EQ(lines.front()["step"], 0);
  EXPECT_EQ(lines.back()["step"], 60);
  EXPECT_LT(lines.back()["valid/mel_distance"], lines.front()["valid/mel_distance"]);
  EXPECT_GT(lines.back()["valid/si_snr"], lines.front()["valid/si_snr"]);
  EXPECT_GT(lines.back()["train/codebook_usage"], 0.3);
  EXPECT_TRUE(lines.back().contains("train/critic"));
  for (const char* file : {"step-00000000", "step-00000060"}) {
    EXPECT_FALSE(is_empty(folder / "run/audio" / file));
  }
}

TEST_F(EncodecRecipe, SilenceGivesFiniteLossesAndGradients) {
  const Outcome outcome =
      run("run", {"train.data.in.audio=polarity * 0", "valid.data.in.audio=resample * 0"});
  EXPECT_EQ(outcome.err, "");
  EXPECT_EQ(latest_tensors(folder / "run", "optimizer.g").at("updates").item<int>(), 20);
  for (const auto& [name, tensor] : latest_tensors(folder / "run", "codec")) {
    EXPECT_TRUE(tensor.isfinite().all().item<bool>()) << name;
  }
}

TEST_F(EncodecRecipe, ANonFiniteStepLeavesCodebooksAndBalancerAsTheyWere) {
  const std::string poison = "train.fake.in.audio=data.audio / where(step == 5, 0, 1)";
  const auto before = checkpoint("run", {poison, "d_chance=1"}, {.stop_at = 5});
  const Outcome outcome = run("run", {poison, "d_chance=1"}, {.stop_at = 6});
  EXPECT_THAT(outcome.err, testing::HasSubstr("came from node 'train.fake'"));
  const auto after = latest_checkpoint_files(folder / "run");
  for (const char* file : {"codec", "codec_ema", "critic", "run.nodes"}) {
    EXPECT_EQ(after.at(file + std::string(".safetensors")),
              before.at(file + std::string(".safetensors")))
        << file;
  }
}

TEST_F(EncodecRecipe, TakesAStepAtFullSizeInBothConfigurations) {
  const std::vector<std::string> brief{"steps=1", "batch=1", "seconds=0.1", "validate=false"};
  EXPECT_THAT(run("mono", brief, {}, "bench").out,
              testing::AllOf(testing::HasSubstr(" 14851810 parameters"),
                             testing::HasSubstr(" 283398 parameters")));
  EXPECT_THAT(run("stereo", brief, {}, "stereo48").out,
              testing::AllOf(testing::HasSubstr(" 14856294 parameters"),
                             testing::HasSubstr(" 289452 parameters")));
}

TEST(AutoencoderExample, Learns) {
  const TempFolder folder;
  const Outcome outcome = run_graph_file(shipped_graph("examples/autoencoder.toml"),
                                         {{"steps=60"}, "tiny", {.out = folder / "run"}});
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  const std::vector<nlohmann::json> lines = read_metrics(folder / "run");
  EXPECT_LT(lines.back()["train/loss"].get<double>(),
            0.9 * lines.front()["train/loss"].get<double>());
  EXPECT_FALSE(latest_tensors(folder / "run", "codec").empty());
}

}  // namespace
}  // namespace flowrun::test
