#include <ATen/ATen.h>
#include <gmock/gmock.h>

#include "runtime/store/checkpoint_folder.h"
#include "tests/support/run_graph.h"
#include "tests/support/small_graph.h"

namespace flowrun::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;

class NonFinite : public testing::Test {
 protected:
  Outcome run(std::vector<std::string> overrides, const std::string& name = "run") {
    return run_graph_text(folder, graph,
                          {.overrides = std::move(overrides), .settings = {.out = folder / name}});
  }

  [[nodiscard]] double stored(const std::string& file, const std::string& tensor,
                              const std::string& name = "run") const {
    return latest_tensors(folder / name, file).at(tensor).item<double>();
  }

  TempFolder folder;
  std::string graph = small_graph + R"(
[model.average]
copy_of = "m"
[state]
last_loss = 0.0
[train.follow]
type     = "ema"
from     = "m"
to       = "average"
in.decay = 0.5
needs    = "update"
[train.remember]
type         = "set"
in.last_loss = "loss"
[train.save]
type  = "checkpoint"
every = 1
keep  = 2
)";
};

TEST_F(NonFinite, ABadStepAmongAccumulatedOnesIsLeftOutEvenAcrossAResume) {
  const std::vector<std::string> bad = {"optimizer.o.accumulate=3",
                                        "train.prepare.in=item / (item != 3)"};
  const auto until = [&](int steps, const std::string& name) {
    std::vector<std::string> overrides = bad;
    overrides.push_back(fmt::format("steps={}", steps));
    return run(overrides, name).err;
  };
  // A device tells of step 2 only once the update is due.
  std::string said = until(2, "run");
  said += until(3, "run");
  EXPECT_THAT(said, HasSubstr("step 2: skipped the update of optimizer 'o'"));
  EXPECT_EQ(stored("optimizer.o", "updates"), 0);
  until(4, "run");
  EXPECT_THAT(until(4, "unbroken"), HasSubstr("item3"));
  EXPECT_EQ(latest_checkpoint_files(folder / "run").at("optimizer.o.safetensors"),
            latest_checkpoint_files(folder / "unbroken").at("optimizer.o.safetensors"));
  EXPECT_EQ(stored("optimizer.o", "updates"), 1);
  EXPECT_EQ(stored("m", "seen"), 0 + 1 + 4 + 5 + 6 + 7);
  EXPECT_NEAR(stored("optimizer.o", "m.w.exp_avg"), 0.1 * 2 * (0 + 1 + 16 + 25 + 36 + 49) / 6,
              1e-5);
}

TEST_F(NonFinite, ABadBatchIsNamedAndPoisonsNothing) {
  run({"steps=2"}, "before");
  const Outcome outcome = run({"steps=3", "train.prepare.in=item / (item != 5)"});
  EXPECT_EQ(outcome.status, 0);
  EXPECT_THAT(outcome.err, AllOf(HasSubstr("step 3: skipped the update of optimizer 'o'"),
                                 HasSubstr("came from node 'train.prepare'"), HasSubstr("item4"),
                                 HasSubstr("item5")));
  const auto before = latest_checkpoint_files(folder / "before");
  const auto after = latest_checkpoint_files(folder / "run");
  for (const char* file : {"m.safetensors", "average.safetensors", "run.state.safetensors"}) {
    EXPECT_EQ(after.at(file), before.at(file)) << file;
  }
  EXPECT_EQ(stored("optimizer.o", "m.w.exp_avg"), stored("optimizer.o", "m.w.exp_avg", "before"));
  EXPECT_EQ(stored("optimizer.o", "updates"), 2);
}

TEST_F(NonFinite, ALossAloneSkipsTheUpdateAndOnlyLastingBuffersKeepTheirChange) {
  const Outcome outcome =
      run({"steps=2", "train.loss.in=mean(y ** 2) + log(mean(data.x * 0) + 1 - step)"});
  EXPECT_THAT(outcome.err, HasSubstr("came from node 'train.loss'"));
  EXPECT_EQ(stored("optimizer.o", "updates"), 1);
  EXPECT_EQ(stored("m", "seen"), 1);
  EXPECT_EQ(stored("m", "lasting"), 6);
}

TEST_F(NonFinite, AGradientAloneNamesTheBackwardNodeAndTheWeight) {
  const Outcome outcome = run({"steps=2", "train.loss.in=mean(sqrt(y))"});
  EXPECT_THAT(outcome.err, AllOf(HasSubstr("step 1: skipped"), HasSubstr("'train.backward'"),
                                 HasSubstr("gradient for m.w")));
  EXPECT_EQ(stored("optimizer.o", "updates"), 1);
}

TEST_F(NonFinite, PendingGradientsSurviveABadStepInTheirWindow) {
  run({"steps=3", "optimizer.o.accumulate=2", "train.prepare.in=item / (item != 2)"});
  EXPECT_EQ(stored("optimizer.o", "updates"), 1);
  // The good batches' gradients are 0 + 1 and 16 + 25.
  EXPECT_NEAR(stored("optimizer.o", "m.w.exp_avg"), 0.1 * 21, 1e-5);
}

TEST_F(NonFinite, TooManyInARowStopTheRunWithItsGoodCheckpointsIntact) {
  const Outcome outcome = run({"steps=100", "optimizer.o.max_skips=5",
                               "train.loss.in=mean(y ** 2) / where(step < 3, 1, 0)"});
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, AllOf(HasSubstr("5 updates in a row"), HasSubstr("step 8:")));
  EXPECT_THAT(CheckpointFolder(folder / "run").steps(), testing::ElementsAre(2, 3));
}

}  // namespace
}  // namespace flowrun::test
