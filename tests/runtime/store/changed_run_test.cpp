#include <fmt/format.h>

#include <chrono>

#include "runtime/exec/epochs.h"
#include "runtime/exec/frame.h"
#include "runtime/exec/session.h"
#include "runtime/files.h"
#include "runtime/safetensors.h"
#include "runtime/store/checkpoint_folder.h"
#include "tests/support/audio_files.h"
#include "tests/support/audio_run.h"

namespace flowrun::test {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;
using testing::HasSubstr;

class ChangedRun : public AudioRun {
 protected:
  void list_takes(int count) {
    std::string list;
    for (int i = 0; i < count; ++i) list += fmt::format("takes/take{}.wav\n", i);
    folder.write("list.txt", list);
  }

  /// Does this once, in the given step.
  void during_step(std::int64_t step, const std::function<void()>& act) {
    on_probe = [step, act, done = std::make_shared<bool>()](Call& call) {
      if (call.step() + 1 == step && !frame_of(call).session().rehearsing() &&
          !std::exchange(*done, true))
        act();
    };
  }

  static std::string weights_of(const std::string& run) {
    return latest_checkpoint_files(run).at("net.safetensors");
  }
};

TEST_F(ChangedRun, OtherAudioOfTheSameSizeIsNoticedAndACopyIsNot) {
  record("takes", 8);
  list_takes(8);
  ASSERT_THAT(train({"data=list.txt"}, {.stop_at = 2}), Succeeds());
  fs::create_directory("moved");
  fs::copy("takes", "moved/takes");
  fs::copy("list.txt", "moved/list.txt");
  const Outcome copied = train({"data=moved/list.txt"}, {.stop_at = 3});
  EXPECT_THAT(copied, Succeeds());
  EXPECT_EQ(copied.err, "");

  const std::string name = *listed("run", "train").begin();
  record("moved/takes", 1, std::stoi(name.substr(4)), /*seed=*/1);
  EXPECT_THAT(train({"data=moved/list.txt"}), IsRefused("1 changed: takes/" + name + ".wav"));
}

TEST_F(ChangedRun, PastTheSampleAFilesTimeTellsUnlessAllAreNew) {
  record("source", 2);
  const std::string bytes = read_file("source/take0.wav");
  for (int i = 0; i < 4200; ++i) folder.write(fmt::format("takes/{:04}.wav", i), bytes);
  const std::vector<std::string> arguments = {"valid_data=source/take1.wav"};
  ASSERT_THAT(train(arguments, {.stop_at = 1}), Succeeds());

  const auto touch = [](const fs::path& file) {
    last_write_time(file, last_write_time(file) + std::chrono::hours(1));
  };
  touch("takes/0001.wav");
  EXPECT_THAT(train(arguments), IsRefused("1 modified since, by their times: 0001.wav"));
  for (const auto& entry : fs::directory_iterator("takes")) touch(entry.path());
  EXPECT_THAT(train(arguments), Succeeds());
}

TEST_F(ChangedRun, OnlyTheKeysOfASidecarThatAreReadCount) {
  record("takes", 4);
  const auto annotate = [&](const std::string& json) {
    for (int i = 0; i < 4; ++i) folder.write(fmt::format("takes/take{}.json", i), json);
  };
  const std::vector<std::string> arguments = {"train.data.in.gain=files.gain"};
  annotate(R"({"gain": 1})");
  ASSERT_THAT(train(arguments, {.stop_at = 2}), Succeeds());
  annotate(R"({"gain": 1, "note": "checked"})");
  EXPECT_THAT(train(arguments, {.stop_at = 3}), Succeeds());
  annotate(R"({"gain": 2, "note": "checked"})");
  EXPECT_THAT(train(arguments), IsRefused("3 changed"));
}

TEST_F(ChangedRun, FilesThatAnOptionNamesCountByContentAndNotByPlace) {
  record("takes", 4);
  const auto store = [&](const std::string& place, double value) {
    for (int i = 0; i < 4; ++i) {
      folder.write(fmt::format("{}/take{}.safetensors", place, i),
                   encode_safetensors({{"x", at::full({2}, value)}}));
    }
  };
  const auto with = [](const std::string& place) {
    return "[train]\nextra = { type = 'load_tensor', in = 'files.name', after = 'load', folder = "
           "'" +
           place + "' }\ndata.in.extra = 'extra'\n";
  };
  store("one", 1);
  store("same", 1);
  store("other", 2);
  ASSERT_THAT(train({}, {.stop_at = 2}, with("one")), Succeeds());
  EXPECT_THAT(train({}, {.stop_at = 3}, with("same")), Succeeds());
  EXPECT_THAT(train({}, {}, with("other")), IsRefused("train.extra.folder"));
}

TEST_F(ChangedRun, OtherStartingWeightsAreNoticedAndMovedOnesAreNot) {
  record("takes", 4);
  ASSERT_THAT(train({}, {.out = "a"}), Succeeds());
  ASSERT_THAT(train({"seed=1"}, {.out = "b"}), Succeeds());
  ASSERT_THAT(train({"init=a"}, {.stop_at = 2}), Succeeds());
  EXPECT_THAT(train({"init=b"}), IsRefused("began with other weights"));
  EXPECT_THAT(train({"init=a"}, {.out = "b"}), IsRefused("began with other weights"));
  fs::rename("a", "moved");
  EXPECT_THAT(train({"init=moved"}, {.stop_at = 3}), Succeeds());
  EXPECT_THAT(train({}), Succeeds());
}

TEST_F(ChangedRun, AnEvaluationCountsOnlyIfItFeedsTheState) {
  record("takes", 8);
  const std::string steered = R"toml(
[state]
rate = 0.01
[optimizer.main]
lr = "state.rate"
[train.lower]
type    = "set"
in.rate = "min(state.rate, score.loss)"
)toml";
  ASSERT_THAT(train({}, {.stop_at = 2}, steered), Succeeds());
  EXPECT_THAT(train({"train.score.every=3"}, {}, steered), IsRefused("train.score.every"));
  EXPECT_THAT(train({"valid.load.seconds=0.1"}, {}, steered), IsRefused("valid.load.seconds"));
  EXPECT_THAT(train({"valid.files.limit=1"}, {}, steered), IsRefused("valid.files.limit"));
  EXPECT_THAT(train({"train.log.every=3"}, {}, steered), Succeeds());
}

TEST_F(ChangedRun, WhatOnlyFeedsObserversComesAndGoes) {
  record("takes", 4);
  ASSERT_THAT(train({}, {.out = "whole"}), Succeeds());
  const auto watched = [](int width) {
    return fmt::format(R"toml(
[model.judge]
type   = "layers"
layers = [{{ type = "conv1d", in = 1, out = {}, kernel = 1 }}]
[train]
peak = {{ type = "expr", in = "max(abs(fake))", after = "fake" }}
log.in.peak = "peak"
[valid]
verdict = {{ type = "forward", model = "judge", in = "fake", after = "fake" }}
means.in.verdict = "mean(verdict)"
)toml",
                       width);
  };
  ASSERT_THAT(train({}, {.stop_at = 1}), Succeeds());
  ASSERT_THAT(train({}, {.stop_at = 2}, watched(2)), Succeeds());
  ASSERT_THAT(train({}, {.stop_at = 4}, watched(3)), Succeeds());
  ASSERT_THAT(train({}), Succeeds());
  EXPECT_EQ(weights_of("run"), weights_of("whole"));
}

TEST_F(ChangedRun, ASchedulePassesIfOnlyTheLengthChangedIt) {
  record("takes", 4);
  const auto decaying = [](double peak) {
    return fmt::format("[optimizer.main]\nlr = '{} * (1 - step / ${{steps + 1}})'\n", peak);
  };
  ASSERT_THAT(train({"steps=2"}, {}, decaying(0.01)), Succeeds());
  EXPECT_THAT(train({"steps=4"}, {}, decaying(0.02)), IsRefused("optimizer.main.lr"));
  ASSERT_THAT(train({"steps=4"}, {}, decaying(0.01)), Succeeds());
  EXPECT_THAT(CheckpointFolder("run").steps(), testing::Contains(4));
}

TEST_F(ChangedRun, AnotherBatchGoesOnWithTheEpoch) {
  record("takes", 12);
  record("held", 1, 12);
  std::multiset<std::string> first_epoch;
  const auto go = [&](int batch, std::int64_t stop_at) {
    const Outcome outcome = train({"valid_data=held", "steps=7", fmt::format("batch={}", batch)},
                                  {.accept_changes = true, .stop_at = stop_at});
    EXPECT_THAT(outcome, Succeeds());
    const std::vector<double> epochs = outcome.numbers("epoch");
    for (std::size_t step = 0; step < epochs.size() && epochs[step] == 0; ++step) {
      for (const Value& name : outcome.probed.at("name")[step].list())
        first_epoch.insert(name.text());
    }
    return epochs;
  };
  EXPECT_THAT(go(5, 1), ElementsAre(0));
  EXPECT_THAT(go(2, 3), ElementsAre(0, 0));
  EXPECT_THAT(go(2, 7), ElementsAre(0, 0, 1, 1));
  EXPECT_EQ(first_epoch.size(), 12);
  EXPECT_EQ(std::set(first_epoch.begin(), first_epoch.end()).size(), 12);
}

TEST_F(ChangedRun, BadFilesCountAlikeWhateverThePausesAndKills) {
  record("takes", 30);
  record("held", 1, 30);
  for (int i = 0; i < 12; ++i) folder.write(fmt::format("takes/take{}.wav", i), "");
  const std::vector<std::string> strict = {"valid_data=held", "steps=15"};
  ASSERT_THAT(train(strict, {.out = "whole"}), IsRefused("files are bad"));
  Outcome paused;
  for (std::int64_t step = 1; step <= 15 && paused.status == 0; ++step)
    paused = train(strict, {.out = "paused", .stop_at = step});
  EXPECT_THAT(paused, IsRefused("files are bad"));
  EXPECT_EQ(weights_of("paused"), weights_of("whole"));

  const std::vector<std::string> lenient = {"valid_data=held", "steps=15",
                                            "train.files.max_bad_share=1"};
  ASSERT_THAT(train(lenient, {.out = "all", .stop_at = 2}), Succeeds());
  fs::copy("all/checkpoints", "early",
           fs::copy_options::recursive | fs::copy_options::copy_symlinks);
  ASSERT_THAT(train(lenient, {.out = "all"}), Succeeds());
  const std::vector<double> counts = logged("all", "data/skipped");
  fs::remove_all("all/checkpoints");
  fs::rename("early", "all/checkpoints");
  ASSERT_THAT(train(lenient, {.out = "all"}), Succeeds());
  EXPECT_EQ(logged("all", "data/skipped"), counts);
  EXPECT_EQ(counts.back(), 12);
}

TEST_F(ChangedRun, ARunWhoseCheckpointsAreGoneKeepsItsMetrics) {
  record("takes", 4);
  ASSERT_THAT(train({}), Succeeds());
  const std::string metrics = read_file("run/metrics.jsonl");
  fs::remove_all("run/checkpoints");
  EXPECT_THAT(train({}), IsRefused("checkpoints are gone"));
  EXPECT_EQ(read_file("run/metrics.jsonl"), metrics);
}

TEST_F(ChangedRun, AnOutageStopsTheRunWithItsStepsSavedWhicheverFlowMeetsIt) {
  record("takes", 12);
  record("held", 1, 12);
  list_takes(12);
  const std::vector<std::string> arguments = {"data=list.txt", "valid_data=held",
                                              "train.score.every=4"};
  ASSERT_THAT(train(arguments, {.out = "whole"}), Succeeds());
  for (const auto& [place, saved] : {std::pair("takes", 2), {"held", 3}}) {
    const RunSettings settings{.out = std::string("without-") + place, .serial = true};
    during_step(2, [place = place] { fs::rename(place, "away"); });
    const Outcome stopped = train(arguments, settings);
    EXPECT_EQ(stopped.status, 1);
    EXPECT_THAT(stopped.err, HasSubstr(std::string(place) + "/take"));
    EXPECT_THAT(CheckpointFolder(settings.out).steps(), ElementsAre(saved));
    fs::rename("away", place);
    ASSERT_THAT(train(arguments, settings), Succeeds());
    EXPECT_EQ(latest_checkpoint_files(settings.out), latest_checkpoint_files("whole"));
  }
}

TEST_F(ChangedRun, ARunFollowsItsFolder) {
  record("takes", 4);
  during_step(3, [] {
    fs::rename("run", "moved");
    fs::create_directory("run");
  });
  const Outcome outcome = train({});
  ASSERT_THAT(outcome, Succeeds());
  EXPECT_TRUE(fs::is_empty("run"));
  EXPECT_EQ(logged("moved", "train/loss").size(), 6);
  EXPECT_THAT(outcome.out, HasSubstr("moved/checkpoints/step-00000006"));
}

TEST(Epochs, GoOnFromAnyPositionWithAnyBatch) {
  using enum Batcher::Remainder;
  for (const auto& [remainder, slots] :
       {std::pair(keep, std::vector<std::int64_t>{5, 6, 7, 8, 9, 0}),
        {drop, {5, 6, 7, 0}},
        {fill, {5, 6, 7, 8, 9, 10, 0}}}) {
    Epochs epochs(10, 3, remainder);
    epochs.go_on_from(Epochs(10, 5, remainder).position_of(3));
    std::vector<std::int64_t> taken;
    for (std::int64_t step = 3; taken.size() < slots.size(); ++step) {
      for (const Item& item : epochs.items_of(step)) taken.push_back(item.slot);
    }
    taken.resize(slots.size());
    EXPECT_EQ(taken, slots);
    EXPECT_EQ(epochs.position_of(3).epoch, 1);
    EXPECT_EQ(epochs.position_of(5).epoch, 2);
  }
}

}  // namespace
}  // namespace flowrun::test
