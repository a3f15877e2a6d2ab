// Flows of the recipes take the weights that the user means, with what those were made with.
#include <fmt/format.h>

#include "nodes/image/pictures.h"
#include "runtime/files.h"
#include "runtime/store/checkpoint_folder.h"
#include "tests/support/audio_files.h"
#include "tests/support/audio_run.h"
#include "tests/support/program.h"

namespace flowrun::test {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;
using Words = std::vector<std::string>;

class OwnWeights : public AudioRun {
 protected:
  OwnWeights() { record("takes", 4); }

  static void train_briefly(const std::string& name, const std::string& out, Words arguments = {}) {
    arguments.insert(arguments.begin(), {"steps=1", "validate=false"});
    ASSERT_THAT(recipe(name, arguments, {.out = out}), Succeeds());
  }

  static Outcome use(const std::string& name, const std::string& flow, const Words& arguments) {
    return recipe(name, arguments, {.flow = flow}, /*preset=*/"");
  }

  void photograph(const std::string& place) {
    for (int i = 0; i < 6; ++i) {
      const Tensor pixels = Random(i).at(place).uniform({3, 8, 8}, 0, 255).to(at::kByte);
      folder.write(fmt::format("{}/{}.png", place, i), encode_png(pixels));
    }
  }
};

TEST_F(OwnWeights, AFlowRefusesUntrainedOnesUnlessItIsToldNotTo) {
  const Words encode = {"input=takes", "output=codes"};
  EXPECT_THAT(recipe("encodec", encode, {.flow = "encode", .out = "typo"}),
              IsRefused("typo has no checkpoint"));
  EXPECT_THAT(recipe("jen1", {"prompt=a", "output=a.wav"}, {.flow = "generate"}),
              IsRefused("needs trained weights"));
  EXPECT_THAT(recipe("rrcm", {}, {.flow = "probe"}), IsRefused("model 'online'"));
  EXPECT_THAT(recipe("encodec", {"init="}, {}), IsRefused("init is empty"));
  EXPECT_THAT(recipe("jen1", {"data=takes", "codec=", "t5="}, {}, /*preset=*/""),
              IsRefused("'codec' is not trained here, and its weights are empty"));
  EXPECT_FALSE(fs::exists("codes") || fs::exists("typo") || fs::exists("runs"));

  train_briefly("encodec", "codec");
  EXPECT_THAT(recipe("encodec",
                     {"init=codec/checkpoints/latest/critic.safetensors", "init.partial=true",
                      encode[0], encode[1]},
                     {.flow = "encode"}),
              IsRefused("needs trained weights"));
  EXPECT_THAT(recipe("encodec", {"init.untrained=true", encode[0], encode[1]}, {.flow = "encode"}),
              Succeeds());
  EXPECT_THAT(
      recipe("rrcm", {"pretrain_steps=0", "tune_steps=1", "validate=false"}, {.flow = "probe"}),
      Succeeds());
}

TEST_F(OwnWeights, TheRealRunComesBeforeTheFirstTry) {
  train_briefly("encodec", "runs/encodec-demo");
  EXPECT_THAT(use("encodec", "encode", {"input=takes", "output=a"}).out,
              HasSubstr("from runs/encodec-demo/checkpoints"));
  train_briefly("encodec", "runs/encodec", {"seed=1"});
  EXPECT_THAT(use("encodec", "encode", {"input=takes", "output=b"}).out,
              HasSubstr("from runs/encodec/checkpoints"));
}

TEST_F(OwnWeights, TheValidationFlowGivesTheScoreOfTheRun) {
  ASSERT_THAT(recipe("encodec", {"data=takes", "steps=4", "lr=0.01", "valid.load.seconds=0.2"},
                     {.out = "run"}),
              Succeeds());
  const std::string score = fmt::format("si_snr = {:.6g}\n", logged("run", "valid/si_snr").back());
  EXPECT_THAT(recipe("encodec", {}, {.flow = "valid", .out = "run"}, "").out, HasSubstr(score));
  EXPECT_THAT(use("encodec", "valid", {"init=run/checkpoints/latest"}).out, HasSubstr(score));

  fs::remove("run/command.json");
  EXPECT_THAT(use("encodec", "valid", {"init=run"}), IsRefused("give its data="));
}

TEST_F(OwnWeights, ALoneFileKnowsItsOptionsAndRefusesOthers) {
  train_briefly("encodec", "run", {"rate=16000", "bandwidths=[2, 4]"});
  fs::copy_file("run/checkpoints/latest/codec_ema.safetensors", "mine.safetensors");
  ASSERT_THAT(use("encodec", "reconstruct", {"init=run", "input=takes/take0.wav", "output=a.wav"}),
              Succeeds());
  const Words lone = {"init=mine.safetensors", "input=takes/take0.wav", "output=b.wav"};
  ASSERT_THAT(use("encodec", "reconstruct", lone), Succeeds());
  EXPECT_EQ(load_sound("b.wav").audio.audio().rate, 16'000);
  EXPECT_EQ(max_difference(load_sound("a.wav").audio.tensor(), load_sound("b.wav").audio.tensor()),
            0);
  EXPECT_THAT(
      use("encodec", "reconstruct", {lone[0], lone[1], "output=c.wav", "model.codec.causal=false"}),
      IsRefused("made with causal = true, not false"));
}

TEST_F(OwnWeights, CodesGoWithTheirCodebooks) {
  train_briefly("encodec", "one");
  train_briefly("encodec", "other", {"seed=1"});
  train_briefly("encodec", "tuned", {"init=one", "freeze=true", "steps=3"});
  for (const std::string format : {"ecdc", "npy", "safetensors"}) {
    const std::string input = "input=a." + format;
    ASSERT_THAT(
        use("encodec", "encode", {"init=one", "input=takes/take0.wav", "output=a." + format}),
        Succeeds());
    EXPECT_THAT(use("encodec", "decode", {"init=other", input, "output=wrong.wav"}),
                IsRefused("made by another model"));
    EXPECT_THAT(use("encodec", "decode", {"init=tuned", input, "output=" + format + ".wav"}),
                Succeeds());
  }
  EXPECT_FALSE(fs::exists("wrong.wav"));
}

TEST_F(OwnWeights, AGeneratorItsVocoderAndStoredFeaturesShareTheirSettings) {
  train_briefly("hifigan", "voice", {"floor=0.01"});
  const Words reconstruct = {"init=voice", "input=takes/take0.wav"};
  ASSERT_THAT(use("hifigan", "reconstruct", {reconstruct[0], reconstruct[1], "output=a"}),
              Succeeds());
  ASSERT_THAT(
      use("hifigan", "reconstruct", {reconstruct[0], reconstruct[1], "output=b", "floor=0.01"}),
      Succeeds());
  EXPECT_EQ(read_file("a/take0.wav"), read_file("b/take0.wav"));
  EXPECT_THAT(
      use("hifigan", "reconstruct", {reconstruct[0], reconstruct[1], "output=c", "floor=0.1"}),
      IsRefused("floor = 0.01, not 0.1"));

  train_briefly("asgan", "gan");
  EXPECT_THAT(use("asgan", "generate", {"init=gan", "vocoder=voice", "output=new"}),
              IsRefused("model 'vocoder'"));

  ASSERT_THAT(recipe("asgan", {"input=takes", "output=mels", "floor=0.01"}, {.flow = "features"}),
              Succeeds());
  EXPECT_THAT(recipe("asgan", {"stored=true", "data=mels"}, {.out = "wrong"}),
              IsRefused("give floor=0.01"));
  train_briefly("asgan", "right", {"stored=true", "data=mels", "floor=0.01"});
  EXPECT_THAT(use("asgan", "generate", {"init=right", "vocoder=voice", "count=1", "output=new"}),
              Succeeds());
}

TEST_F(OwnWeights, LatentsAndTheModelOfThemGoWithTheirCodec) {
  train_briefly("encodec", "one");
  train_briefly("encodec", "other", {"seed=1"});
  ASSERT_THAT(
      recipe("jen1", {"data=takes", "captions=names", "codec=one", "chunk=0.05", "output=stored"},
             {.flow = "store"}),
      Succeeds());
  EXPECT_THAT(recipe("jen1", {"stored=true", "data=stored", "codec=other", "validate=false"},
                     {.out = "wrong"}),
              IsRefused("other weights of the model 'codec'"));
  train_briefly("jen1", "run", {"stored=true", "data=stored", "codec=one"});
  const auto generate = [](const std::string& codec) {
    return use("jen1", "generate",
               {"init=run", "codec=" + codec, "prompt=a", "seconds=0.1", "sample_steps=1",
                "output=" + codec + ".wav"});
  };
  EXPECT_THAT(generate("other"), IsRefused("other weights of the model 'codec'"));
  EXPECT_THAT(generate("one"), Succeeds());
}

TEST_F(OwnWeights, AFrozenModelIsStoredOnceMendedFromItsSourceAndHasNoPath) {
  train_briefly("encodec", "codec");
  const Words arguments = {"codec=codec",    "data=takes", "captions=names", "chunk=0.05",
                           "validate=false", "steps=3",    "save_every=1"};
  ASSERT_THAT(recipe("jen1", arguments, {.out = "run", .stop_at = 2}), Succeeds());
  const fs::path frozen = "run/checkpoints/latest/codec.safetensors";
  EXPECT_EQ(fs::hard_link_count(frozen), 2);
  for (const auto& entry : fs::directory_iterator("run/checkpoints/latest"))
    EXPECT_THAT(read_file(entry.path()), testing::Not(HasSubstr(folder.path().filename())));

  const std::string sound = read_file(frozen);
  write_file(frozen, "damaged");
  ASSERT_THAT(recipe("jen1", arguments, {.out = "run"}), Succeeds());
  EXPECT_EQ(read_file(frozen), sound);

  train_briefly("encodec", "codec", {"steps=2"});
  EXPECT_THAT(recipe("jen1", arguments, {.out = "run"}),
              IsRefused("'codec' began with other weights"));
}

TEST_F(OwnWeights, AChangedTrainedByIsRefusedBeforeItTrainsAnything) {
  const auto run = [](const Words& more) {
    Words words = {"jen1", "--preset", "tiny", "steps=1", "validate=false", "--out", "run"};
    words.insert(words.end(), more.begin(), more.end());
    Program program(flowrun_command(words));
    const int status = program.wait();
    return Outcome{status, program.out(), program.err()};
  };
  const std::string longer = "model.codec.trained_by.set.steps=6";
  ASSERT_THAT(run({}), Succeeds());
  EXPECT_THAT(run({longer}), IsRefused("another trained_by"));
  EXPECT_EQ(CheckpointFolder("run/models/codec").steps().back(), 4);
  ASSERT_THAT(run({longer, "--accept-changes"}), Succeeds());
  EXPECT_EQ(CheckpointFolder("run/models/codec").steps().back(), 6);
}

TEST_F(OwnWeights, AClassifierKeepsItsClassesAndAProbeTakesThoseOfItsData) {
  for (const char* place : {"a/kiwi", "b/pear", "unseen/pear", "unlabelled", "unlabelled/more"})
    photograph(place);
  const std::string both = R"(data=["a", "b"])";
  train_briefly("rrcm", "base", {"data=unlabelled"});
  ASSERT_THAT(
      recipe("rrcm", {both, "steps=1", "validate=false"}, {.flow = "finetune", .out = "base"}),
      Succeeds());
  const Checkpoint tuned = *CheckpointFolder("base/flows/finetune").newest_manifest();
  EXPECT_EQ(tuned.facts.at("classes").dump(), R"({"label":["kiwi","pear"]})");

  // Its training data is gone, and the one class that is left would be number 0.
  fs::remove_all("a");
  ASSERT_THAT(recipe("rrcm", {"input=unseen", "limit=1", "votes=10", "output=table.csv"},
                     {.flow = "certify", .out = "base"}),
              Succeeds());
  EXPECT_THAT(read_file("table.csv"), HasSubstr("pear/0.png,1,"));

  train_briefly("rrcm", "base", {"data=unlabelled", "steps=2"});
  photograph("a/kiwi");
  EXPECT_THAT(
      recipe("rrcm", {both, "steps=2", "validate=false"}, {.flow = "finetune", .out = "base"}),
      IsRefused("'online' began with other weights"));
}

}  // namespace
}  // namespace flowrun::test
