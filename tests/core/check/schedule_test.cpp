#include <cmath>
#include <numbers>

#include "core/expr/fold.h"
#include "tests/core/graph_test.h"

namespace flowrun::test {
namespace {

class LoweredSchedule : public GraphTest {
 protected:
  /// The rate at a step of a flow of 100 steps, with 10 in an epoch.
  double rate(const std::string& schedule, int step) {
    EXPECT_THAT(gan({"optimizer.g.lr=" + schedule}), IsEmpty());
    const auto clock = [&](const Expr& read) {
      return Expr::constant(read.clock == Clock::steps         ? 100
                            : read.clock == Clock::epoch_steps ? 10
                                                               : step);
    };
    return fold(graph().optimizers.at(0).options.expression("lr"), clock).value.number();
  }
};

TEST_F(LoweredSchedule, WarmsUpDecaysAndHolds) {
  const std::string cosine =
      "{schedule='warmup_cosine', peak=2, warmup='2 * epoch_steps', floor=0.1}";
  EXPECT_DOUBLE_EQ(rate(cosine, 0), 0);
  EXPECT_DOUBLE_EQ(rate(cosine, 5), 0.5);
  EXPECT_DOUBLE_EQ(rate(cosine, 20), 2);
  EXPECT_DOUBLE_EQ(rate(cosine, 60), 1.1);
  EXPECT_DOUBLE_EQ(rate(cosine, 150), 0.2);
  EXPECT_DOUBLE_EQ(rate("{schedule='constant', peak=2, warmup=4, ramp_from=0.5}", 2), 1.5);
  EXPECT_DOUBLE_EQ(rate("{schedule='constant', peak=2}", 70), 2);
  EXPECT_DOUBLE_EQ(rate("{schedule='linear', peak=2, total=10}", 5), 1);
  EXPECT_DOUBLE_EQ(rate("{schedule='exponential', peak=2, floor=0.01, of='updates.g'}", 50), 0.2);
  EXPECT_DOUBLE_EQ(rate("1 / (1 + step)", 3), 0.25);
}

TEST_F(LoweredSchedule, CanRampExponentially) {
  const std::string schedule =
      "{schedule='warmup_cosine', peak=1, warmup=20, floor=0.1, ramp='exponential'}";
  for (int t = 0; t < 100; t += 5) {
    const double expected = t < 20 ? std::pow(1e-4, 1 - t / 20.0)
                                   : 0.1 + 0.45 * (1 + std::cos(std::numbers::pi * (t - 20) / 80));
    EXPECT_NEAR(rate(schedule, t), expected, 1e-12 * expected) << t;
  }
}

TEST_F(LoweredSchedule, NeverDividesByZero) {
  EXPECT_DOUBLE_EQ(rate("{schedule='warmup_cosine', peak=1}", 0), 1);
  EXPECT_DOUBLE_EQ(rate("{schedule='warmup_cosine', peak=1, warmup='0 * steps'}", 0), 1);
  EXPECT_DOUBLE_EQ(rate("{schedule='warmup_cosine', peak=1, warmup=100}", 100), 1);
  EXPECT_DOUBLE_EQ(rate("{schedule='linear', peak=1, warmup=200}", 100), 0.5);
}

TEST_F(LoweredSchedule, NamesItsMistakes) {
  EXPECT_THAT(gan({"lr.schedule=cosine"}), ElementsAre(says("choose from: warmup_cosine")));
  EXPECT_THAT(gan({"lr={schedule='linear', paek=1}"}), ElementsAre(says("did you mean 'peak'?")));
  EXPECT_THAT(gan({"lr={schedule='linear'}"}), ElementsAre(says("lacks 'peak'")));
  EXPECT_THAT(gan({"lr.schedule=exponential"}), ElementsAre(says("floor of 0")));
  EXPECT_THAT(gan({"lr=-1"}), ElementsAre(says("at least 0")));
  EXPECT_THAT(gan({"lr=l_t"}), ElementsAre(says("cannot be read here")));
}

}  // namespace
}  // namespace flowrun::test
