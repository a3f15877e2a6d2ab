#include <gmock/gmock.h>

#include "runtime/files.h"
#include "runtime/store/checkpoint_folder.h"
#include "tests/support/run_graph.h"
#include "tests/support/small_graph.h"

namespace flowrun::test {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

class Resume : public testing::Test {
 protected:
  Outcome run(std::vector<std::string> overrides = {}, RunSettings settings = {}) {
    return run_graph_text(folder, graph,
                          {.overrides = std::move(overrides), .settings = std::move(settings)});
  }

  [[nodiscard]] std::vector<std::int64_t> saved_steps() const {
    return CheckpointFolder(run_folder).steps();
  }

  [[nodiscard]] std::vector<int> logged_steps() const {
    std::vector<int> steps;
    for (const nlohmann::json& line : read_metrics(run_folder)) steps.push_back(line["step"]);
    return steps;
  }

  TempFolder folder;
  std::filesystem::path run_folder = folder / "run";
  std::filesystem::path newest = run_folder / "checkpoints/step-00000006";
  std::string graph = small_graph + R"(
[train.log]
type    = "log"
in.loss = "loss"
every   = 2
[train.save]
type  = "checkpoint"
every = 2
keep  = 2
)";
};

TEST_F(Resume, APauseAtAnyStepChangesNoByte) {
  const std::vector<std::string> accumulating{"optimizer.o.accumulate=4", "steps=9"};
  ASSERT_EQ(run(accumulating, {.out = folder / "straight"}).status, 0);
  for (int stop = 0; stop <= 9; ++stop) {
    ASSERT_EQ(run(accumulating, {.stop_at = stop}).status, 0);
    EXPECT_EQ(saved_steps().back(), stop);
  }
  EXPECT_EQ(latest_checkpoint_files(run_folder), latest_checkpoint_files(folder / "straight"));
  EXPECT_THAT(logged_steps(), ElementsAre(1, 2, 3, 4, 5, 6, 7, 8, 9));
}

TEST_F(Resume, AFinishedRunIsLeftAsItIs) {
  run();
  const auto before = latest_checkpoint_files(run_folder);
  EXPECT_THAT(run().out, HasSubstr("Finished at step 6"));
  EXPECT_EQ(latest_checkpoint_files(run_folder), before);
  EXPECT_THAT(logged_steps(), ElementsAre(2, 4, 6));
  EXPECT_THAT(saved_steps(), ElementsAre(4, 6));
}

TEST_F(Resume, TheRunsOwnGraphFileResumesIt) {
  run({"optimizer.o.lr=0.01"}, {.stop_at = 3});
  const Outcome outcome =
      run_graph_file(run_folder / "graph.toml", {.settings = {.out = run_folder}});
  EXPECT_EQ(outcome.err, "");
  EXPECT_THAT(outcome.out, AllOf(HasSubstr("from step 3"), HasSubstr("Finished at step 6")));
}

TEST_F(Resume, HarmlessChangesAreNamedAndGoThrough) {
  run();
  const Outcome outcome = run({"steps=8", "train.log.every=1"}, {.data_threads = 3});
  EXPECT_EQ(outcome.status, 0);
  EXPECT_THAT(outcome.err, AllOf(HasSubstr("steps: 6 -> 8"), HasSubstr("train.log.every: 2 -> 1")));
  EXPECT_THAT(logged_steps(), ElementsAre(2, 4, 6, 7, 8));
}

TEST_F(Resume, OtherChangesNeedTheFlagOnce) {
  run();
  const std::string graph_before = read_file(run_folder / "graph.toml");
  const std::vector<std::string> changes{"steps=8", "optimizer.o.lr=0.2", "seed=1",
                                         "train.item.size=9"};
  const Outcome refused = run(changes);
  EXPECT_EQ(refused.status, 2);
  EXPECT_THAT(refused.err, AllOf(HasSubstr("optimizer.o.lr: 0.1 -> 0.2"), HasSubstr("seed: 0 -> 1"),
                                 HasSubstr("1 added: item8"), HasSubstr("--accept-changes")));
  EXPECT_EQ(read_file(run_folder / "graph.toml"), graph_before);

  EXPECT_EQ(run(changes, {.accept_changes = true, .stop_at = 7}).status, 0);
  EXPECT_EQ(run(changes).err, "");
  EXPECT_EQ(saved_steps().back(), 8);
}

TEST_F(Resume, AnOptionThatOnlyANewerReleaseHasIsNoChangeAtItsDefault) {
  run();
  Checkpoint older = read_checkpoint(newest);
  ASSERT_EQ(
      std::erase_if(older.settings, [](const Setting& it) { return it.key == "optimizer.o.eps"; }),
      1);
  write_checkpoint(newest, older);
  EXPECT_EQ(run().err, "");
  EXPECT_THAT(run({"optimizer.o.eps=1e-3"}).err, HasSubstr("optimizer.o.eps: added"));
}

TEST_F(Resume, NoFlagLoadsAMisshapenModel) {
  run();
  const Outcome outcome = run({"steps=8", "model.m.width=3"}, {.accept_changes = true});
  EXPECT_EQ(outcome.status, 2);
  EXPECT_THAT(outcome.err, HasSubstr("w is stored with shape [1], but needs [3]"));
}

TEST_F(Resume, AnyDamageToTheNewestCheckpointIsReportedAndMended) {
  run();
  const auto sound = latest_checkpoint_files(run_folder);
  const std::vector<std::function<void(const std::filesystem::path&)>> damages{
      [](const auto& file) { resize_file(file, file_size(file) / 2); },
      [](const auto& file) { std::filesystem::remove(file); },
      [](const auto& file) {
        std::string bytes = read_file(file);
        bytes[bytes.find_last_not_of("\n }]\"")] ^= 1;
        write_file(file, bytes);
      }};
  for (const auto& [name, checksum] : sound) {
    for (const auto& damage : damages) {
      damage(newest / name);
      const Outcome outcome = run();
      EXPECT_THAT(outcome.err, AllOf(HasSubstr("step-00000006 is corrupt"), HasSubstr(name)));
      EXPECT_THAT(outcome.out, HasSubstr("from step 4"));
      EXPECT_EQ(latest_checkpoint_files(run_folder), sound);
      EXPECT_THAT(logged_steps(), ElementsAre(2, 4, 6));
    }
  }
}

TEST_F(Resume, NeverStartsAfreshWhenNoCheckpointLoads) {
  run();
  for (const std::int64_t step : saved_steps())
    resize_file(CheckpointFolder(run_folder).path_of(step) / "m.safetensors", 9);
  const Outcome outcome = run();
  EXPECT_EQ(outcome.status, 2);
  EXPECT_THAT(outcome.err, HasSubstr("no checkpoint in"));
  EXPECT_THAT(saved_steps(), ElementsAre(4, 6));
  EXPECT_THAT(logged_steps(), ElementsAre(2, 4, 6));
}

TEST_F(Resume, ANewerFormatIsRefusedRatherThanPassedOver) {
  run();
  std::string manifest = read_file(newest / "manifest.json");
  manifest.replace(manifest.find("\"format\": "), 11, "\"format\": 9");
  write_file(newest / "manifest.json", manifest);
  EXPECT_THAT(run().err, HasSubstr("upgrade flowrun"));
  EXPECT_TRUE(exists(newest));
}

TEST_F(Resume, ALineThatWasCutShortIsDropped) {
  run({}, {.stop_at = 4});
  append_file(run_folder / "metrics.jsonl",
              "{\"step\": 6, \"train/loss\": 1}\n{\"step\": 8, \"tra");
  run();
  EXPECT_THAT(logged_steps(), ElementsAre(2, 4, 6));
}

TEST_F(Resume, ARunCopiedWithItsLinksFollowedGoesOn) {
  run({}, {.stop_at = 4});
  copy(run_folder, folder / "copy", std::filesystem::copy_options::recursive);
  std::filesystem::remove(folder / "copy/.flowrun");
  ASSERT_EQ(run({}, {.out = folder / "copy"}).status, 0);
  EXPECT_EQ(read_symlink(folder / "copy/checkpoints/latest"), "step-00000006");
}

TEST_F(Resume, AFolderThatIsNoRunIsNeverWrittenTo) {
  folder.write("run/graph.toml", "mine");
  const Outcome outcome = run();
  EXPECT_EQ(outcome.status, 2);
  EXPECT_THAT(outcome.err, HasSubstr("is not a run folder"));
  EXPECT_EQ(read_file(run_folder / "graph.toml"), "mine");
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(run_folder), {}), 1);
}

}  // namespace
}  // namespace flowrun::test
