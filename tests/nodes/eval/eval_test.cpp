#include <fmt/format.h>
#include <gmock/gmock.h>

#include "tests/support/run_graph.h"
#include "tests/support/small_graph.h"

namespace flowrun::test {
namespace {

using testing::ElementsAre;
using testing::Pair;

const std::string evaluated_graph = small_graph + R"toml(
[model.frozen]
copy_of = "m"
[train.log]
type  = "log"
in    = { step = "step", never = "update.norm * where(step < 0, 1, none)" }
every = 4
[train.score]
type     = "eval"
flow     = "valid"
every    = 4
at_start = true
[train.save]
type      = "checkpoint"
in.lowest = "abs(score.y - 1.2)"

[flow.valid]
outputs = "means"
[valid.item]
type = "numbers"
size = 5
[valid.data]
type = "batch"
in.x = "item"
size = 2
[valid.y]
type  = "forward"
model = "m"
in.x  = "data.x"
[valid.means]
type = "mean"
in   = { x = "data.x", y = "y", draw = "random()" }
)toml";

class Evaluation : public testing::Test {
 protected:
  void run(std::vector<std::string> overrides = {}) {
    const Outcome outcome =
        run_graph_text(folder, evaluated_graph, {.overrides = std::move(overrides)});
    ASSERT_EQ(outcome.status, 0) << outcome.err;
  }

  [[nodiscard]] std::vector<std::pair<int, double>> logged(const std::string& key) const {
    std::vector<std::pair<int, double>> values;
    for (const nlohmann::json& line : read_metrics(folder / "run")) {
      if (line.contains(key)) values.emplace_back(line["step"], line[key]);
    }
    return values;
  }

  TempFolder folder;
};

TEST_F(Evaluation, RunsAtTheStartOnTheIntervalAndAtTheEnd) {
  run();
  // The mean is over items, although the last batch is short.
  EXPECT_THAT(logged("valid/x"), ElementsAre(Pair(0, 2), Pair(4, 2), Pair(6, 2)));
  EXPECT_EQ(read_metrics(folder / "run").size(), 3);
}

TEST_F(Evaluation, RestartsItsDrawsAndLeavesTheModelAlone) {
  run();
  const auto draws = logged("valid/draw");
  EXPECT_EQ(draws.front().second, draws.back().second);
  EXPECT_EQ(latest_tensors(folder / "run", "m").at("seen").item<double>(), 34);
}

TEST_F(Evaluation, CanUseOtherModels) {
  run({"train.score.models.m=frozen"});
  EXPECT_THAT(logged("valid/y"), ElementsAre(Pair(0, 2), Pair(4, 2), Pair(6, 2)));
}

TEST_F(Evaluation, FeedsTheBestCheckpoint) {
  run({"steps=12"});
  EXPECT_EQ(std::filesystem::read_symlink(folder / "run/checkpoints/best"), "step-00000004");
  EXPECT_EQ(std::filesystem::read_symlink(folder / "run/checkpoints/latest"), "step-00000012");
}

TEST_F(Evaluation, LogAveragesSinceItsLastLineAndLeavesOutWhatIsAbsent) {
  run();
  EXPECT_THAT(logged("train/step"), ElementsAre(Pair(4, 1.5), Pair(6, 4.5)));
  EXPECT_THAT(logged("train/never"), testing::IsEmpty());
}

TEST_F(Evaluation, RunByItselfScoresTheTrainedRunAndChangesNothingInIt) {
  run();
  const auto before = latest_checkpoint_files(folder / "run");
  const Outcome outcome = run_graph_text(folder, evaluated_graph, {.settings = {.flow = "valid"}});
  EXPECT_THAT(outcome.out,
              testing::HasSubstr(fmt::format("y = {:.6g}", logged("valid/y").back().second)));
  EXPECT_EQ(latest_checkpoint_files(folder / "run"), before);
  EXPECT_EQ(read_metrics(folder / "run").size(), 3);
}

}  // namespace
}  // namespace flowrun::test
