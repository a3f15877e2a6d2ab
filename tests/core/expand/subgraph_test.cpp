#include <fmt/format.h>

#include "core/report.h"
#include "tests/core/graph_test.h"

namespace flowrun::test {
namespace {

using Subgraph = GraphTest;

const std::string scale_subgraph = R"(params.by = 7
[subgraph.scale]
params = { by = "${by}" }
inputs = ["x"]
outputs = { out = "times", half = "times / 2" }
[scale.times]
type = "expr"
in = "x * x * ${by}"
otherwise = -1
)";

TEST_F(Subgraph, ExpandsFlatAndEvaluatesEachExpressionOnce) {
  ASSERT_THAT(load(scale_subgraph + R"([subgraph.both]
inputs = ["x"]
outputs = "b"
[both.a]
type = "scale"
in = "x"
[both.b]
type = "scale"
in = "a"
by = "${by + 1}"
[train.top]
type = "both"
in = 'random()'
)" + logging("top.half")),
              IsEmpty());
  EXPECT_THAT(names_of(train().nodes), ElementsAre("top/in.x", "top/a/times", "top/a/out.half",
                                                   "top/b/times", "top/b/out.half", "log"));
  EXPECT_EQ(node("top/a/times").wires[0].expr.str(), "top/in.x.value * top/in.x.value * 7");
  EXPECT_EQ(node("top/b/times").wires[0].expr.str(), "top/a/times.value * top/a/times.value * 8");
  EXPECT_TRUE(node("top/a/out.half").pruned);
}

TEST_F(Subgraph, ConditionsHoldForEveryInnerNodeAndOutput) {
  const std::string graph =
      scale_subgraph +
      "[train.s]\ntype = 'scale'\nin = 'step'\nwhen = 'random() < 0.5'\nevery = 2\notherwise = 0" +
      logging("s") + "needs = 's'";
  ASSERT_THAT(load(graph), IsEmpty());
  EXPECT_TRUE(node("s/if.runs").when && node("s/if.runs").every);
  EXPECT_THAT(names(node("s/times").needs), ElementsAre("s/if.runs"));
  EXPECT_THAT(names(node("s/out.out").needs), ElementsAre("s/if.runs"));
  EXPECT_EQ(node("s/out.out").otherwise.at(0)->str(), "0");
  EXPECT_EQ(node("log").wires[0].expr.str(), "s/out.out.value");
  EXPECT_THAT(names(node("log").needs), testing::Contains("s/if.runs"));
  ASSERT_THAT(load(graph, {"train.s.when=false"}), IsEmpty());
  EXPECT_TRUE(node("s/times").pruned);
  EXPECT_TRUE(node("log").pruned);
}

TEST_F(Subgraph, MayHoldTheDataLane) {
  ASSERT_THAT(load(R"([subgraph.clips]
outputs = "data"
[clips.files]
type = "files"
path = "/a"
[clips.data]
type = "batch"
in = { name = "files.name", text = "files.caption" }
size = 2
[train.data]
type = "clips"
)" + logging("data.size")),
              IsEmpty());
  EXPECT_EQ(train().batch, 1);
  EXPECT_THAT(node("data/files").outputs, ElementsAre("path", "name", "caption"));
  EXPECT_EQ(node("log").wires[0].expr.port, 2);
}

TEST_F(Subgraph, MistakesPointAtTheLineThatTheUserWrote) {
  EXPECT_THAT(extend("[train.stft]\ncritic = 'critc'"),
              ElementsAre(says("graph.toml:4:10", "did you mean 'critic'?")));
  EXPECT_THAT(extend("[train.stft]\ncritc = 'critic'"),
              ElementsAre(says("graph.toml:4:1", "param of judge")));
  EXPECT_THAT(extend("[train.stft]\nin.real = 'load'"),
              ElementsAre(says("graph.toml:4:11", "only through 'data'")));
  EXPECT_THAT(gan({"train.stft.in.real.remove=true"}),
              ElementsAre(says("judge needs the input 'real'")));
  EXPECT_THAT(gan({"judge.adv.in=l_t"}), ElementsAre(says("no node or clock 'l_t'")));
  EXPECT_THAT(gan({"subgraph.judge.params.critic={type='text'}"}),
              ElementsAre(says("'critic' has no value")));
}

TEST_F(Subgraph, CannotRecurseOrMultiplyWithoutBound) {
  const auto tower = [](int levels, std::string_view uses) {
    std::string text =
        fmt::format("[flow.train]\n[train.a]\ntype = 's0'\n[subgraph.s{}]\n", levels);
    for (int i = 0; i < levels; ++i) {
      text += fmt::format("[subgraph.s{}]\n", i);
      for (const char use : uses) text += fmt::format("[s{}.{}]\ntype = 's{}'\n", i, use, i + 1);
    }
    return text;
  };
  EXPECT_THAT(load(tower(2, "a"), {"s1.a.type=s0"}), ElementsAre(says("s0 -> s1 -> s0")));
  EXPECT_THAT(load(tower(30, "a")), ElementsAre(says("more than 16 deep")));
  EXPECT_THAT(load(tower(12, "abcdefgh")), ElementsAre(says("more than 5000 nodes")));
}

}  // namespace
}  // namespace flowrun::test
