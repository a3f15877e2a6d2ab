#include <ATen/ATen.h>
#include <fmt/format.h>
#include <gmock/gmock.h>

#include "core/load.h"
#include "runtime/files.h"
#include "tests/support/audio_files.h"
#include "tests/support/direct_calls.h"
#include "tests/support/run_graph.h"

namespace flowrun::test {
namespace {

using testing::HasSubstr;

class SpeechRecipe : public testing::Test {
 protected:
  Outcome attempt(const std::string& recipe, const std::string& out, Trial trial = {}) {
    if (trial.preset.empty()) trial.preset = "tiny";
    trial.settings.out = folder / out;
    return run_graph_file(shipped_graph(recipe + ".toml"), trial);
  }

  Outcome run(const std::string& recipe, const std::string& out, Trial trial = {}) {
    Outcome outcome = attempt(recipe, out, std::move(trial));
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    EXPECT_EQ(outcome.err, "");
    return outcome;
  }

  std::string path(const std::string& name) const { return folder / name; }

  /// Clips of 0.07 to 0.18 s at 8 kHz.
  std::string write_clips() {
    for (std::int64_t clip = 0; clip < 12; ++clip) {
      write_sound(folder / fmt::format("clips/{}/{}.wav", clip % 2, clip),
                  test_tones(1, 560 + (80 * clip), 8000) / (1 + clip), 8000);
    }
    return path("clips");
  }

  TempFolder folder;
};

TEST_F(SpeechRecipe, SerialAndResumedRunsGiveTheSameBytes) {
  for (const std::string recipe : {"asgan", "hifigan"}) {
    run(recipe, recipe + "-usual");
    run(recipe, recipe + "-serial", {.settings = {.serial = true}});
    for (const std::int64_t stop : {3, 8})
      run(recipe, recipe + "-resumed", {.settings = {.stop_at = stop}});
    run(recipe, recipe + "-resumed", {.settings = {.data_threads = 3}});
    const auto usual = latest_checkpoint_files(folder / (recipe + "-usual"));
    EXPECT_EQ(latest_checkpoint_files(folder / (recipe + "-serial")), usual);
    EXPECT_EQ(latest_checkpoint_files(folder / (recipe + "-resumed")), usual);
    EXPECT_FALSE(usual.contains("hubert.safetensors"));
  }
}

TEST_F(SpeechRecipe, AsganCountsTurnsForItsPenaltyAndItsRatio) {
  const auto turns = [&](const std::string& out, std::vector<std::string> overrides) {
    overrides.insert(
        overrides.end(),
        {"steps=16", "validate=false", "train.skip_draw.in=1",
         "train.probe={ type = 'probe', in = { d = 'd_turn', u = 'd_updated', r1 = 'r1' } }"});
    const Outcome outcome = run("asgan", out, {overrides});
    std::string letters;
    for (std::size_t step = 0; step < 16; ++step) {
      const char applied = outcome.probed.at("r1")[step].absent() ? 'D' : 'R';
      const char of_d = outcome.probed.at("u")[step].truth() ? applied : '-';
      letters += outcome.probed.at("d")[step].truth() ? of_d : 'g';
    }
    return letters;
  };
  EXPECT_EQ(turns("plain", {}), "DgDgRgDgRgDgRgDg");
  EXPECT_EQ(turns("ratio", {"update_ratio=2"}), "DggDggRggDggRggD");
  EXPECT_EQ(turns("behind", {"update_ratio=2", "d_loss_max=0.0"}), "DDggRDggRDggRDgg");
  EXPECT_EQ(turns("ahead", {"d_loss_min=99.0"}), "-g-g-g-g-g-g-g-g");
}

TEST_F(SpeechRecipe, AsganLogsScoresAndEachLayersGradient) {
  EXPECT_THAT(run("asgan", "run").out, testing::Not(HasSubstr("g.layers")));
  const std::string metrics = read_file(folder / "run/metrics.jsonl");
  for (const char* name :
       {"valid/frechet", "valid/frechet_live", "valid/kl", "valid/fake_share",
        "train/g_gradients/g.layers.2", "train/g_gradients/g.W", "train/d_gradients/d.head"})
    EXPECT_THAT(metrics, HasSubstr(fmt::format("\"{}\"", name)));
  EXPECT_TRUE(exists(folder / "run/checkpoints/best"));
}

TEST_F(SpeechRecipe, BothTrainInMixedPrecision) {
  for (const std::string recipe : {"asgan", "hifigan"}) {
    for (const std::string precision : {"bf16", "fp16"}) {
      run(recipe, recipe + precision,
          {{"precision=" + precision, "steps=8", "validate=false", "optimizer.g.loss_scale=8",
            "optimizer.d.loss_scale=8"}});
      for (const char* optimizer : {"optimizer.g", "optimizer.d"})
        EXPECT_GT(
            latest_tensors(folder / (recipe + precision), optimizer).at("updates").item<int>(), 1);
    }
  }
}

TEST_F(SpeechRecipe, StoredFeaturesTrainAsTheirAudioDoes) {
  const std::string clips = write_clips();
  run("asgan", "features",
      {.overrides = {"input=" + clips, "output=" + path("mels")},
       .settings = {.flow = "features"}});
  run("asgan", "audio", {{"data=" + clips, "valid_data=" + clips}});
  run("asgan", "stored", {{"data=" + path("mels"), "valid_data=" + path("mels"), "stored=true"}});
  EXPECT_EQ(latest_checkpoint_files(folder / "stored").at("g.safetensors"),
            latest_checkpoint_files(folder / "audio").at("g.safetensors"));

  const Outcome vocoder =
      run("hifigan", "vocoder",
          {{"data=" + clips, "features_from=" + path("mels"), "frames=7", "steps=3",
            "train.again={ type = 'speech_mel', in = 'data.audio', mels = 16 }",
            "train.probe={ type = 'probe', in = { stored = 'data.features', again = 'again' } }"}});
  for (std::size_t step = 0; step < 3; ++step) {
    const auto middle = [&](const char* wire) {
      return vocoder.probed.at(wire)[step].tensor().select(3, 3);
    };
    EXPECT_LT(max_difference(middle("stored"), middle("again")), 1e-3);
  }

  const Outcome wrong =
      attempt("asgan", "wrong", {{"data=" + path("mels"), "stored=true", "feature_size=20"}});
  EXPECT_EQ(wrong.status, 2);
  EXPECT_THAT(wrong.err,
              HasSubstr(", 16], but train.item/stored.shape is [-1, 20]; set feature_size="));
}

TEST_F(SpeechRecipe, GeneratesFromASeedAndWalksBetweenUtterances) {
  run("asgan", "run", {{"validate=false"}});
  const auto generate = [&](const std::string& output, std::vector<std::string> overrides) {
    overrides.insert(overrides.end(), {"count=2", "output=" + path(output),
                                       "generate.probe={ type = 'probe', in = 'fake' }"});
    return run("asgan", "run", {.overrides = overrides, .settings = {.flow = "generate"}})
        .probed["value"];
  };
  const std::vector<Value> ends = generate("ends", {});
  const std::vector<Value> walk = generate("walk", {"between=2"});
  ASSERT_EQ(walk.size(), 4);
  EXPECT_LT(max_difference(walk[0].tensor(), ends[0].tensor()), 1e-5);
  EXPECT_LT(max_difference(walk[3].tensor(), ends[1].tensor()), 1e-5);
  EXPECT_GT(max_difference(walk[1].tensor(), ends[0].tensor()), 1e-3);
  EXPECT_GT(max_difference(generate("other", {"seed=2"})[0].tensor(), ends[0].tensor()), 1e-3);
  generate("again", {});
  EXPECT_EQ(read_file(folder / "again/00000001.wav"), read_file(folder / "ends/00000001.wav"));
  const Value audio = load_sound(path("walk/00000003.wav")).audio;
  EXPECT_EQ(audio.tensor().size(1), 16'000);
  EXPECT_GT(audio.tensor().abs().max().item<double>(), 0);
}

TEST_F(SpeechRecipe, MistakesInShapesAreRefusedBeforeTheFirstStepWithTheFix) {
  for (const auto& [recipe, mistake, fix] : std::vector<std::array<std::string, 3>>{
           {"asgan", "batch=6", "use a batch of 4 or 8"},
           {"asgan", "frames=16", "use frames = 12"},
           {"asgan", "layers=[[8,3,4,2],[8,3,12]]", "give it 4 or 8 frames"},
           {"asgan", "model.d.feature_size=20", "feature_size = 16"},
           {"asgan", "optimizer.g.lr_scales={ 'g.V' = 2 }", "one is 'g.W."},
           {"hifigan", "model.vocoder.feature_size=20", "set its feature_size"},
           {"hifigan", "model.vocoder.ratios=[8,8]", "must be 160"}}) {
    const Outcome outcome = attempt(recipe, "run", {{mistake}});
    EXPECT_EQ(outcome.status, 2) << mistake;
    EXPECT_THAT(outcome.err, HasSubstr(fix));
    EXPECT_FALSE(exists(folder / "run/metrics.jsonl"));
  }
}

TEST_F(SpeechRecipe, TheVocodersDiscriminatorsLearnBeforeItDoes) {
  const Outcome outcome = run("hifigan", "run",
                              {{"steps=1", "lr=0.01",
                                "train.probe={ type = 'probe', in = { before = 'before.critic', "
                                "after = 'after.critic' } }"}});
  EXPECT_LT(outcome.numbers("after").at(0), 0.99 * outcome.numbers("before").at(0));
}

TEST(SpeechRecipes, DeclareThePublishedSizes) {
  const auto sizes = [](const std::string& recipe, const std::string& preset,
                        const std::vector<std::string>& models) {
    const LoadResult loaded = load_graph({shipped_graph(recipe), {"data=builtin:speech"}, preset},
                                         Registry::instance().catalog);
    EXPECT_THAT(loaded.diagnostics, testing::IsEmpty());
    std::vector<std::int64_t> counts;
    for (const GraphModel& model : loaded.graph.models) {
      if (std::ranges::count(models, model.name) == 0) continue;
      counts.push_back(DirectModel(model.spec->type, model.options.values.as<Literal::Table>())
                           .count(ModelTensor::Role::parameter));
    }
    return counts;
  };
  using testing::ElementsAre;
  EXPECT_THAT(sizes("asgan.toml", "", {"g", "d"}), ElementsAre(33'384'196, 37'043'457));
  EXPECT_THAT(sizes("asgan.toml", "mel", {"g", "d"}), ElementsAre(37'245'060, 33'782'401));
  EXPECT_THAT(sizes("hifigan.toml", "", {"vocoder", "mpd", "msd"}),
              ElementsAre(14'370'306, 41'105'770, 29'618'821));
}

}  // namespace
}  // namespace flowrun::test
