#include <ATen/ATen.h>
#include <gmock/gmock.h>

#include "tests/support/run_graph.h"
#include "tests/support/small_graph.h"

namespace flowrun::test {
namespace {

using testing::DoubleNear;
using testing::ElementsAre;
using testing::HasSubstr;

double weight_after(const std::string& more, std::vector<std::string> overrides,
                    const std::string& model = "m") {
  TempFolder folder;
  const Outcome outcome =
      run_graph_text(folder, small_graph + more, {.overrides = std::move(overrides)});
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  return latest_tensors(folder / "run", model).at("w").item<double>();
}

/// Textbook Adam on `small_graph`'s first four batches.
double reference_weight(double decay, bool decoupled, double clip) {
  constexpr double lr = 0.1;
  double w = 1;
  double mean = 0;
  double square = 0;
  for (int step = 1; step <= 4; ++step) {
    double gradient = w * (std::pow((2 * step) - 2, 2) + std::pow((2 * step) - 1, 2));
    gradient = std::min(gradient, clip) + (decoupled ? 0 : decay * w);
    if (decoupled) w *= 1 - (lr * decay);
    mean = (0.9 * mean) + (0.1 * gradient);
    square = (0.999 * square) + (0.001 * gradient * gradient);
    w -= lr * mean / (1 - std::pow(0.9, step)) /
         (std::sqrt(square / (1 - std::pow(0.999, step))) + 1e-8);
  }
  return w;
}

TEST(Update, FollowsAdamAndAdamW) {
  EXPECT_NEAR(weight_after("", {"steps=4"}), reference_weight(0, false, 1e9), 1e-6);
  EXPECT_NEAR(weight_after("", {"steps=4", "optimizer.o.decay=3"}), reference_weight(3, false, 1e9),
              1e-6);
  EXPECT_NEAR(weight_after("", {"steps=4", "optimizer.o.type=adamw", "optimizer.o.decay=0.5"}),
              reference_weight(0.5, true, 1e9), 1e-6);
}

TEST(Update, ClipsByTheNorm) {
  EXPECT_NEAR(weight_after("", {"steps=4", "optimizer.o.clip=5"}), reference_weight(0, false, 5),
              1e-6);
}

TEST(Update, AccumulatingEqualsALargerBatch) {
  EXPECT_NEAR(weight_after("", {"steps=8", "optimizer.o.accumulate=2"}),
              weight_after("", {"steps=4", "train.data.size=4"}), 1e-6);
}

/// Adam's first moment after its first update, which is a tenth of the gradient.
double first_moment(std::vector<std::string> overrides, std::int64_t pause = 0) {
  TempFolder folder;
  Trial trial{.overrides = std::move(overrides)};
  if (pause > 0) {
    Trial paused = trial;
    paused.settings.stop_at = pause;
    run_graph_text(folder, small_graph, paused);
  }
  const Outcome outcome = run_graph_text(folder, small_graph, trial);
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  return latest_tensors(folder / "run", "optimizer.o").at("m.w.exp_avg").item<double>();
}

TEST(Update, AccumulatedBatchesCountByTheirItems) {
  // Batches of 3, 3 and 2. The gradient is twice the mean square of 0 to 7.
  const std::vector<std::string> uneven{"steps=3", "train.data.size=3", "optimizer.o.accumulate=3"};
  EXPECT_NEAR(first_moment(uneven), 0.1 * 35, 1e-5);
  EXPECT_NEAR(first_moment(uneven, /*pause=*/2), 0.1 * 35, 1e-5);
}

TEST(Update, AccumulatedBalancedLossesEqualALargerBatch) {
  const std::string balanced = R"toml(
[train.balanced]
type    = "balancer"
in      = { at = "y", terms.size = "mean(y)" }
weights = { size = 1 }
[train.more]
type      = "backward"
in        = "balanced"
optimizer = "o"
[train.later]
type = "update"
in   = "more"
)toml";
  const auto expect_large_batch = [&](std::vector<std::string> overrides) {
    // With so large an eps, the step tells the gradient's size.
    overrides.insert(overrides.end(), {"train.update.when=false", "optimizer.o.eps=36",
                                       "optimizer.o.clip=60", "optimizer.o.decay=4"});
    TempFolder folder;
    const Outcome outcome = run_graph_text(
        folder, small_graph + balanced + probe(R"(norm = "later.norm")"), {.overrides = overrides});
    // Each item adds its number to the balanced gradient, and the plain loss gives 35.
    EXPECT_THAT(outcome.numbers("norm"), ElementsAre(DoubleNear(28 + 35, 1e-4)));
    EXPECT_NEAR(latest_tensors(folder / "run", "m").at("w").item<double>(), 1 - (0.1 * 0.64), 1e-6);
  };
  expect_large_batch({"steps=1", "train.data.size=8"});
  expect_large_batch({"steps=4", "optimizer.o.accumulate=4"});
  expect_large_batch({"steps=4", "train.later.every=4"});
}

TEST(Update, GradientsWaitForAnUpdateThatIsNotDue) {
  EXPECT_EQ(weight_after("", {"steps=8", "train.update.every=2"}),
            weight_after("", {"steps=8", "optimizer.o.accumulate=2"}));
}

TEST(Update, YieldsItsNormAndRateOnlyWhenItSteps) {
  TempFolder folder;
  const Outcome outcome =
      run_graph_text(folder, small_graph + probe(R"(norm = "update.norm", lr = "update.lr")"),
                     {.overrides = {"steps=4", "optimizer.o.accumulate=2",
                                    "optimizer.o.lr=0.5 / (1 + updates.o)"}});
  EXPECT_THAT(outcome.numbers("lr"), ElementsAre(0.5, 0.25));
  EXPECT_THAT(outcome.numbers("norm"), ElementsAre(DoubleNear(7, 1e-5), DoubleNear(31.5, 1e-4)));
}

TEST(Ema, FollowsTheTrainedModel) {
  const std::string average = R"(
[model.average]
copy_of = "m"
[train.follow]
type     = "ema"
from     = "m"
to       = "average"
in.decay = 0.75
)";
  const double first = weight_after("", {"steps=1"});
  const double second = weight_after("", {"steps=2"});
  EXPECT_NEAR(weight_after(average, {"steps=2"}, "average"),
              (0.75 * (0.75 + (0.25 * first))) + (0.25 * second), 1e-6);
}

TEST(Backward, ThroughChangedWeightsIsRefusedBeforeTheRun) {
  TempFolder folder;
  const Outcome outcome = run_graph_text(folder, small_graph + R"(
[train.again]
type      = "backward"
in        = "loss"
optimizer = "o"
[train.update_again]
type = "update"
in   = "again"
)");
  EXPECT_EQ(outcome.status, 2);
  EXPECT_THAT(outcome.err, HasSubstr("update"));
  EXPECT_FALSE(std::filesystem::exists(folder / "run"));
}

TEST(Gradient, CanBeDifferentiatedAgain) {
  // With y = w x, the penalty sum((dy/dx)^2) is 2 w^2 for a batch of two; its slope at w = 1 is 4.
  TempFolder folder;
  const Outcome outcome = run_graph_text(folder, small_graph + R"toml(
[train.x]
type = "watch"
in   = "data.x"
[train.on_x]
type  = "forward"
model = "m"
in.x  = "x"
[train.slope]
type = "gradient"
in   = { of = "on_x", wrt = "x" }
[train.penalty]
type      = "backward"
in        = "sum(slope ** 2)"
optimizer = "o"
[train.second]
type = "update"
in   = "penalty"
)toml" + probe(R"(loss = "penalty.loss", norm = "second.norm")"),
                                         {.overrides = {"steps=1", "optimizer.o.lr=0"}});
  EXPECT_THAT(outcome.numbers("loss"), ElementsAre(2)) << outcome.err;
  EXPECT_THAT(outcome.numbers("norm"), ElementsAre(4));
}

TEST(Forward, RecordsATapeOnlyOnTheWayToABackward) {
  std::vector<bool> taped;
  Trial trial{.overrides = {"steps=1"}};
  trial.on_probe = [&](Call& call) {
    for (const auto& [name, value] : call.inputs()) taped.push_back(value.tensor().requires_grad());
  };
  TempFolder folder;
  run_graph_text(folder, small_graph + R"(
[train.aside]
type  = "forward"
model = "m"
in.x  = "data.x"
)" + probe(R"(trained = "y", aside = "aside")"),
                 trial);
  EXPECT_THAT(taped, ElementsAre(true, false));
}

}  // namespace
}  // namespace flowrun::test
