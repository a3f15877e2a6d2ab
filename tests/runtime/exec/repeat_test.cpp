#include <gmock/gmock.h>

#include <set>

#include "tests/support/run_graph.h"

namespace flowrun::test {
namespace {

class Repeat : public testing::Test {
 protected:
  static Outcome run(const std::string& toml, Trial trial = {}) {
    TempFolder folder;
    return run_graph_text(folder, R"(
[subgraph.pair]
inputs  = ["a", "b", "plus"]
outputs = { a = "b", b = "a + b + plus", last = "index * 100 + count" }
[subgraph.twice]
inputs  = ["x"]
outputs = { x = "inner.b" }
[twice.inner]
type   = "pair"
repeat = 2
in     = { a = 0, b = "x", plus = "index" }
[subgraph.grow]
inputs  = ["x"]
outputs = { x = "y" }
[grow.y]
type  = "forward"
model = "m"
in.x  = "x"
[model.m]
type = "scale"
[optimizer.o]
type   = "adam"
models = ["m"]
[flow.train]
)" + toml,
                          std::move(trial));
  }
};

TEST_F(Repeat, OutputsFeedTheInputsOfTheSameNameAllAtOnce) {
  for (const bool serial : {false, true}) {
    const Outcome outcome = run(R"(steps = 2
[train]
one  = { type = "expr", in = 1 }
fib  = { type = "pair", repeat = 10, in = { a = 0, b = "one", plus = 0 } }
deep = { type = "twice", repeat = 3, in = 1 }
seen = { type = "probe", in = { a = "fib.a", last = "fib.last", one = "one", deep = "deep" } })",
                                {.settings = {.serial = serial}});
    EXPECT_THAT(outcome.numbers("a"), testing::ElementsAre(55, 55)) << outcome.err;
    EXPECT_THAT(outcome.numbers("last"), testing::Each(910));
    EXPECT_THAT(outcome.numbers("one"), testing::Each(1));
    EXPECT_THAT(outcome.numbers("deep"), testing::Each(16));
  }
}

TEST_F(Repeat, EachRoundDrawsAndSkipsOnItsOwn) {
  const Outcome outcome = run(R"toml(steps = 2
[subgraph.body]
[body]
odd  = { type = "expr", in = "index", when = "index % 2 == 1" }
seen = { type = "probe", in = { odd = "odd", draw = "random()" } }
[train]
loop = { type = "body", repeat = 5 }
off  = { type = "pair", repeat = 4, in = { a = 1, b = 1, plus = 0 }, when = "step == 1", otherwise = -1 }
seen = { type = "probe", in.off = "off.a" })toml");
  EXPECT_THAT(outcome.numbers("odd"), testing::ElementsAre(1, 3, 1, 3)) << outcome.err;
  const std::vector<double> draws = outcome.numbers("draw");
  EXPECT_EQ(std::set(draws.begin(), draws.end()).size(), 10);
  EXPECT_THAT(outcome.numbers("off"), testing::ElementsAre(-1, 5));
}

TEST_F(Repeat, GradientsFlowThroughAllRounds) {
  const Outcome outcome = run(R"toml([train]
power    = { type = "grow", repeat = 5, in = "2 * ones([1])" }
backward = { type = "backward", in = "sum(power)", optimizer = "o" }
update   = { type = "update", in = "backward" }
seen     = { type = "probe", in.slope = "update.norm" })toml");
  EXPECT_THAT(outcome.numbers("slope"), testing::ElementsAre(10)) << outcome.err;
}

TEST_F(Repeat, MayUpdateInEachRoundButNotThroughAStalePass) {
  const std::string graph = R"toml([subgraph.fit]
inputs = ["x"]
[fit]
y        = { type = "forward", model = "m", in.x = "x" }
backward = { type = "backward", in = "sum(y)", optimizer = "o" }
update   = { type = "update", in = "backward" }
[train]
early = { type = "forward", model = "m", in.x = "ones([1])" }
fits  = { type = "fit", repeat = 3, in = "detach(early)" }
seen  = { type = "probe", in.updates = "updates.o" })toml";
  EXPECT_THAT(run(graph).numbers("updates"), testing::ElementsAre(3));
  EXPECT_THAT(run(graph, {.overrides = {"train.fits.in=early"}}).err,
              testing::HasSubstr("'fits/update' has changed the model 'm'"));
}

TEST_F(Repeat, MistakesAreNamed) {
  const auto error = [&](const std::string& nodes) { return run("[train]\n" + nodes).err; };
  EXPECT_THAT(error("x = { type = 'twice', in = 1, repeat = 0 }"),
              testing::HasSubstr("repeat must be"));
  EXPECT_THAT(error("x = { type = 'twice', in = 1, repeat = 600000 }"),
              testing::HasSubstr("more than 1000000 rounds"));
  EXPECT_THAT(error("x = { type = 'expr', in = 1, repeat = 2 }"),
              testing::HasSubstr("only a subgraph can repeat"));
  EXPECT_THAT(error(R"(items = { type = "numbers", size = 2 }
x    = { type = "twice", in = "items", repeat = 2 }
data = { type = "batch", in = "x", size = 1 })"),
              testing::HasSubstr("cannot stand above the batch"));
}

}  // namespace
}  // namespace flowrun::test
