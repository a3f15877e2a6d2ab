#include <gmock/gmock.h>

#include "tests/support/run_graph.h"
#include "tests/support/small_graph.h"

namespace flowrun::test {
namespace {

using testing::ElementsAre;

Outcome run_small(const std::string& more, std::vector<std::string> overrides = {}) {
  TempFolder folder;
  Outcome outcome = run_graph_text(folder, small_graph + more, {.overrides = std::move(overrides)});
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  return outcome;
}

TEST(Skipping, FollowsWhenEveryNeedsAndMissingInputs) {
  const Outcome outcome = run_small(
      R"(
[train.odd]
type = "expr"
in   = "step"
when = "step % 2 == 1"
[train.third]
type  = "expr"
in    = "step"
every = 3
[train.both]
type  = "expr"
in    = "step"
needs = ["odd", "third"]
[train.filled]
type      = "expr"
in        = "10 * odd"
otherwise = -1
[train.after_filled]
type  = "expr"
in    = "step"
needs = "filled"
)" + probe(
          R"(odd = "odd", third = "third", both = "both", filled = "filled", later = "after_filled")"));
  EXPECT_THAT(outcome.numbers("odd"), ElementsAre(1, 3, 5));
  EXPECT_THAT(outcome.numbers("third"), ElementsAre(2, 5));
  EXPECT_THAT(outcome.numbers("both"), ElementsAre(5));
  EXPECT_THAT(outcome.numbers("filled"), ElementsAre(-1, 10, -1, 30, -1, 50));
  EXPECT_THAT(outcome.numbers("later"), ElementsAre(1, 3, 5));
}

TEST(Skipping, EveryCanCountUpdates) {
  const Outcome outcome = run_small(probe(R"(step = "step")") + R"(every = { "updates.o" = 2 })",
                                    {"steps=13", "optimizer.o.accumulate=3"});
  EXPECT_THAT(outcome.numbers("step"), ElementsAre(5, 11));
}

TEST(Skipping, UntilEndsAFlow) {
  const Outcome outcome =
      run_small(probe(R"(step = "step")"),
                {"steps=100", "flow.train.until=updates.o >= 2", "optimizer.o.accumulate=2"});
  EXPECT_THAT(outcome.numbers("step"), ElementsAre(0, 1, 2, 3));
}

TEST(Skipping, StateOutlivesAStepButNotTheRehearsal) {
  const Outcome outcome = run_small(R"toml(
[state]
total = 0.0
[train.add]
type     = "set"
in.total = "state.total + sum(data.x)"
)toml" + probe(R"(total = "state.total")"));
  EXPECT_THAT(outcome.numbers("total"), ElementsAre(1, 6, 15, 28, 29, 34));
}

TEST(Batches, AnEpochsLastIsKeptDroppedOrFilled) {
  const auto sizes = [](const std::string& last) {
    return run_small(probe(R"(size = "data.size")"),
                     {"steps=4", "train.data.size=3", "train.data.last=" + last})
        .numbers("size");
  };
  EXPECT_THAT(sizes("keep"), ElementsAre(3, 3, 2, 3));
  EXPECT_THAT(sizes("drop"), ElementsAre(3, 3, 3, 3));
  EXPECT_THAT(sizes("fill"), ElementsAre(3, 3, 3, 3));
}

}  // namespace
}  // namespace flowrun::test
