#include <ATen/ATen.h>
#include <fmt/format.h>
#include <gmock/gmock.h>

#include <numbers>
#include <set>

#include "core/load.h"
#include "nodes/io/npy.h"
#include "runtime/exec/frame.h"
#include "runtime/files.h"
#include "runtime/registry.h"
#include "runtime/safetensors.h"
#include "tests/support/audio_files.h"
#include "tests/support/run_graph.h"
#include "tests/support/vectors.h"

namespace flowrun::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

class Example : public testing::Test {
 protected:
  /// Runs graphs/examples/<name>.toml into the folder `out`.
  Outcome run(const std::string& name, Trial trial, const std::string& out = "run") {
    trial.settings.out = folder / out;
    Outcome outcome = run_graph_file(shipped_graph("examples/" + name + ".toml"), trial);
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    return outcome;
  }

  /// An override that adds a probe at the end of the flow `train`.
  static std::string probe(const std::string& wires) {
    return "train.probe={ type = 'probe', in = { " + wires + " } }";
  }

  static Tensor first(const Outcome& outcome, const std::string& wire) {
    return outcome.probed.at(wire).front().tensor();
  }

  std::string checksum(const std::string& out, const std::string& model) {
    return latest_checkpoint_files(folder / out).at(model + ".safetensors");
  }

  double last_metric(const std::string& name) {
    return read_metrics(folder / "run").back().at(name).get<double>();
  }

  TempFolder folder;
};

TEST_F(Example, EachLoadsCleanlyWithEachOfItsPresets) {
  const Catalog& catalog = Registry::instance().catalog;
  for (const char* name : {"two_critics", "denoise", "new_loss", "accumulate", "features", "digits",
                           "waveform_critics", "timed_music", "deep_privacy2_scores"}) {
    const auto file = shipped_graph(fmt::format("examples/{}.toml", name));
    EXPECT_THAT(read_file(file),
                HasSubstr(fmt::format("#   flowrun graphs/examples/{}.toml", name)));
    std::vector<std::string> presets = load_graph({file}, catalog).graph.presets;
    presets.emplace_back();
    for (const std::string& preset : presets) {
      const LoadRequest request{.file = file, .preset = preset, .only_to_inspect = true};
      for (const Diagnostic& diagnostic : load_graph(request, catalog).diagnostics) {
        ADD_FAILURE() << name << " --preset " << preset << ": " << diagnostic.str();
      }
    }
  }
}

TEST_F(Example, EachThatTrainsStartsWithoutArgumentsAndSaysOnWhat) {
  for (const char* name : {"two_critics", "denoise", "new_loss", "accumulate", "digits"}) {
    const auto file = shipped_graph(fmt::format("examples/{}.toml", name));
    EXPECT_THAT(load_graph({file}, Registry::instance().catalog).graph.notices,
                testing::Contains(HasSubstr("built-in generated")));
    EXPECT_THAT(run(name, {.settings = {.stop_at = 1}}, name).out, HasSubstr("Paused at step 1"));
  }
}

TEST_F(Example, TheSecondCriticIsTrainedAndTeachesTheCodec) {
  const auto one_step = [&](const std::string& out, const std::string& change) {
    run("two_critics", {{"steps=1", "warmup=0", "validate=false", "d_chance=1", change}, "tiny"},
        out);
  };
  one_step("run", "d_chance=1");
  EXPECT_GT(last_metric("train/fine_critic"), 0);
  one_step("untrained", "d_chance=0");
  EXPECT_NE(checksum("run", "critic"), checksum("untrained", "critic"));
  EXPECT_NE(checksum("run", "fine_critic"), checksum("untrained", "fine_critic"));
  EXPECT_EQ(checksum("run", "codec"), checksum("untrained", "codec"));
  one_step("other", "model.fine_critic.n_ffts=[32]");
  EXPECT_NE(checksum("run", "codec"), checksum("other", "codec"));
}

TEST_F(Example, HifigansCriticsTeachTheCodecInStereo) {
  const std::vector<std::string> one_step = {"steps=1", "warmup=0", "validate=false", "channels=2"};
  run("waveform_critics", {one_step, "tiny"});
  for (const std::string change : {"model.mpd.periods=[3]", "model.msd.scales=2"}) {
    std::vector<std::string> changed = one_step;
    changed.push_back(change);
    run("waveform_critics", {changed, "tiny"}, change);
    EXPECT_NE(checksum("run", "codec"), checksum(change, "codec"));
  }
}

TEST_F(Example, TheDenoiserHearsNoiseAndIsJudgedByCleanAudio) {
  const auto one_step = [&](const std::string& snr_db) {
    return run("denoise",
               {{"steps=1", "snr_db=[" + snr_db + "]",
                 probe("clean = 'data.audio', noisy = 'data.noisy', fake = 'fake.audio', "
                       "loss = 'waveform'")},
                "tiny"},
               snr_db);
  };
  const Outcome noisy = one_step("5");
  EXPECT_NEAR(snr_db(first(noisy, "noisy"), first(noisy, "clean")), 5, 0.5);
  EXPECT_MATCHES(first(noisy, "loss"), (first(noisy, "fake") - first(noisy, "clean")).abs().mean(),
                 1e-5);
  const Outcome quiet = one_step("60");
  EXPECT_TRUE(first(quiet, "clean").equal(first(noisy, "clean")));
  EXPECT_FALSE(first(quiet, "fake").equal(first(noisy, "fake")));

  const nlohmann::json at_5_db = read_metrics(folder / "5").back();
  const nlohmann::json at_60_db = read_metrics(folder / "60").back();
  EXPECT_GT(at_5_db.at("valid/noisy_distance"), at_60_db.at("valid/noisy_distance"));
  EXPECT_NE(at_5_db.at("valid/mel_distance"), at_60_db.at("valid/mel_distance"));
  EXPECT_TRUE(exists(folder / "5/audio/step-00000001/0-noisy.wav"));
}

TEST_F(Example, TheNewLossIsThePreEmphasizedErrorAndReachesTheCodec) {
  const Outcome outcome = run(
      "new_loss",
      {{"steps=2", "validate=false", probe("error = 'fake.audio - data.audio', loss = 'emphasis'")},
       "tiny"});
  const Tensor filter = at::tensor({-0.95F, 1.F}).view({1, 1, 2});
  EXPECT_MATCHES(first(outcome, "loss"), at::conv1d(first(outcome, "error"), filter).abs().mean(),
                 1e-5);
  EXPECT_GT(last_metric("train/emphasis"), 0);
  run("new_loss", {{"steps=2", "validate=false", "weights.emphasis=0"}, "tiny"}, "without");
  EXPECT_NE(checksum("run", "codec"), checksum("without", "codec"));
}

TEST_F(Example, AccumulationUpdatesBothSidesAfterTheSameWholeGroupsOfBatches) {
  const std::string counts = probe("g = 'updates.g', d = 'updates.d'");
  const Outcome always = run(
      "accumulate",
      {{"steps=9", "accumulate=3", "d_start=1", "d_chance=1", "validate=false", counts}, "tiny"});
  EXPECT_THAT(always.numbers("g"), ElementsAre(0, 0, 1, 1, 1, 2, 2, 2, 3));
  EXPECT_THAT(always.numbers("d"), ElementsAre(0, 0, 0, 0, 0, 1, 1, 1, 2));

  const std::vector<double> d =
      run("accumulate",
          {{"steps=24", "accumulate=2", "d_chance=0.5", "validate=false", counts}, "tiny"},
          "sometimes")
          .numbers("d");
  ASSERT_EQ(d.size(), 24);
  for (std::size_t step = 2; step < d.size(); step += 2) EXPECT_EQ(d[step], d[step - 1]) << step;
  EXPECT_GT(d.back(), 0);
  EXPECT_LT(d.back(), 12);
}

TEST_F(Example, FeaturesMirrorTheInputAndNothingTrains) {
  const Tensor time = at::arange(4000, at::kFloat).unsqueeze(0) / 8000;
  write_sound(folder / "in/a/low.wav", (2 * std::numbers::pi * 200 * time).sin() / 2, 8000);
  write_sound(folder / "in/high.wav", (2 * std::numbers::pi * 3000 * time).sin() / 2, 8000);
  folder.write("in/broken.wav", "no audio");
  const std::string input = "input=" + (folder / "in").string();
  const std::string output = "output=" + (folder / "out").string();
  const auto file = shipped_graph("examples/features.toml");
  ASSERT_EQ(run_graph_file(file, {{input, output, "format=safetensors"}}).status, 0);
  ASSERT_EQ(run_graph_file(file, {{input, output}}).status, 0);

  // Slaney's scale has 45.2 mels up to 8 kHz, so the 80 bands' centres are 0.559 mels apart.
  for (const auto& [name, band] : {std::pair("out/a/low", 4), std::pair("out/high", 54)}) {
    const Tensor mel = read_safetensors(folder / fmt::format("{}.safetensors", name)).at("mel");
    EXPECT_THAT(mel.sizes().vec(), ElementsAre(80, 51));
    EXPECT_NEAR(mel.select(1, 25).argmax().item<int>(), band, 1);
    EXPECT_EQ(read_file(folder / fmt::format("{}.npy", name)), encode_npy(mel));
  }
  EXPECT_THAT(read_file(folder / "out/skipped.csv"), HasSubstr("broken.wav"));
  EXPECT_FALSE(exists(folder / "out/checkpoints"));

  run("features", {{output, "extract.files.limit=1"}});
  EXPECT_TRUE(exists(folder / "out/speech/000.npy"));
}

TEST_F(Example, TheClassifierLearnsFromNamesAndNeverTrainsOnTheTestSplit) {
  // Each "digit" is a tone of its own.
  const Tensor time = at::arange(2000, at::kFloat).unsqueeze(0) / 8000;
  for (int digit = 0; digit < 10; ++digit) {
    for (int index = 0; index < 9; ++index) {
      const double hz = 300 + (350 * digit) + (index * 5 % 9);
      write_sound(folder / fmt::format("data/{}_ann_{}.wav", digit, index),
                  (2 * std::numbers::pi * hz * time).sin() / 2, 8000);
    }
  }
  std::set<std::string> trained_on;
  const Outcome outcome =
      run("digits",
          {.overrides = {"data=" + (folder / "data").string(), "steps=150", probe("n = 'step'")},
           .preset = "tiny",
           .on_probe = [&](Call& call) {
             trained_on.insert(frame_of(call).sources.begin(), frame_of(call).sources.end());
           }});
  EXPECT_THAT(outcome.out, HasSubstr("Flow test: 50 items"));
  EXPECT_EQ(trained_on.size(), 38);  // Two more validate.
  EXPECT_THAT(trained_on, testing::Each(testing::ContainsRegex("_[5-8].wav$")));
  EXPECT_GE(last_metric("test/accuracy"), 0.9);
}

TEST_F(Example, TheClassifierReachesNinetyPercentOnSpokenDigits) {
  const std::string data = FLOWRUN_SOURCE_DIR "/../shared/data/digits";
  if (!std::filesystem::exists(data)) GTEST_SKIP() << "there is no " << data;
  EXPECT_THAT(run("digits", {{"data=" + data}}).out, HasSubstr("Flow test: 300 items"));
  EXPECT_GE(last_metric("test/accuracy"), 0.9);
}

}  // namespace
}  // namespace flowrun::test
