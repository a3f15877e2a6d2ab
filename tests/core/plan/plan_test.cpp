
#include "tests/core/graph_test.h"

namespace flowrun::test {
namespace {

using Plan = GraphTest;

TEST_F(Plan, PutsEachNodeInALane) {
  ASSERT_THAT(gan(), IsEmpty());
  EXPECT_EQ(train().batch, 2);
  EXPECT_EQ(node("data").lane, Lane::data);
  EXPECT_EQ(node("fake").lane, Lane::step);
  EXPECT_EQ(node("log").lane, Lane::background);
  EXPECT_TRUE(train().trains);
  EXPECT_FALSE(graph().find_flow("valid")->trains);
}

TEST_F(Plan, KeepsTheLanesApart) {
  EXPECT_THAT(gan({"train.fake.in.audio=load"}),
              ElementsAre(says("only through 'data'", "in.<field>")));
  EXPECT_THAT(gan({"train.load.when=updates.g > 0"}),
              ElementsAre(says("runs ahead", "'updates.g'")));
  EXPECT_THAT(gan({"train.load.when=epoch > 0 or step < steps"}), IsEmpty());
  EXPECT_THAT(gan({"train.data.every=2"}), ElementsAre(says("takes no when")));
  EXPECT_THAT(extend("[train.late]\ntype = 'load'\nin = 'files'"),
              ElementsAre(says("move it above 'data'")));
  EXPECT_THAT(extend("[train.more]\ntype = 'files'\npath = 'a'"),
              ElementsAre(says("only one source")));
  EXPECT_THAT(load("[train.files]\ntype = 'files'\npath = 'a'" + logging("1")),
              ElementsAre(says("never reach a batch")));
  EXPECT_THAT(extend("[valid.log]\ntype = 'log'\nin = 'means'"),
              ElementsAre(says("only when its flow ends")));
}

TEST_F(Plan, OneCriticPassServesBothLosses) {
  ASSERT_THAT(gan(), IsEmpty());
  EXPECT_THAT(names(node("balanced").tape_nodes), ElementsAre("l_t", "stft/on_fake", "stft/adv"));
  EXPECT_TRUE(node("balanced").retains_tape);
  EXPECT_THAT(names(node("g_backward").tape_nodes), ElementsAre("fake", "balanced"));
  EXPECT_FALSE(node("g_backward").retains_tape);
  EXPECT_THAT(names(node("d_backward").tape_nodes),
              ElementsAre("stft/on_real", "stft/on_fake", "stft/d"));
  EXPECT_FALSE(node("d_backward").retains_tape);
  EXPECT_EQ(node("d_update").tape_nodes, node("d_backward").tape_nodes);
  EXPECT_EQ(node("d_update").optimizer, 1);
}

TEST_F(Plan, PrunesWhatHangsOnANodeThatNeverRuns) {
  ASSERT_THAT(gan({"train.d_backward.when=${batch} < 0 and random() < 1"}), IsEmpty());
  for (const char* name : {"d_backward", "d_update", "stft/d", "stft/on_real"})
    EXPECT_TRUE(node(name).pruned) << name;
  EXPECT_FALSE(node("log").pruned);
  EXPECT_FALSE(node("stft/on_real").keeps_tape);
  EXPECT_TRUE(node("stft/on_fake").keeps_tape);
  EXPECT_FALSE(node("balanced").retains_tape);
}

TEST_F(Plan, APrunedNodeStillYieldsItsOtherwise) {
  ASSERT_THAT(gan({"train.balanced.when=false", "train.balanced.otherwise=l_t"}), IsEmpty());
  EXPECT_TRUE(node("balanced").pruned);
  EXPECT_THAT(names(node("g_backward").tape_nodes), ElementsAre("fake", "l_t", "balanced"));
  EXPECT_THAT(gan({"train.load.when=false"}),
              ElementsAre(says("a field of the batch", "otherwise")));
}

TEST_F(Plan, WarnsOfWorkThatGoesNowhere) {
  EXPECT_THAT(extend("[train.a]\ntype = 'expr'\nin = 1\n[train.b]\ntype = 'expr'\nin = 'a'"),
              ElementsAre(says("warning: train.b", "nothing reads")));
  EXPECT_TRUE(node("a").pruned && node("b").pruned);
  EXPECT_THAT(gan({"train.d_update.remove=true"}),
              ElementsAre(says("error: train.d_backward", "no update uses these gradients")));
  EXPECT_THAT(extend("[model.frozen]\ntype = 'critic'\nweights = 'w'"), IsEmpty());
}

const std::string gradient_penalty = R"(
[train.real]
type = "watch"
in = "data.audio"
after = "data"
[train.verdict]
type = "forward"
model = "critic"
in = "real"
after = "g_update"
[train.slope]
type = "gradient"
in = { of = "verdict", wrt = "real" }
after = "g_update"
[train.d_backward]
in = 'sum(slope ** 2)'
)";

TEST_F(Plan, AGradientCanBeDifferentiatedAgain) {
  ASSERT_THAT(extend(gradient_penalty), IsEmpty());
  EXPECT_THAT(names(node("slope").tape_nodes), ElementsAre("verdict"));
  EXPECT_THAT(names(node("d_backward").tape_nodes), ElementsAre("verdict", "slope"));
  EXPECT_TRUE(node("slope").retains_tape && node("slope").keeps_tape && node("real").keeps_tape);
  EXPECT_THAT(extend(gradient_penalty, {"train.slope.in.wrt=data.audio"}),
              ElementsAre(says("has no tape", "watch")));
  EXPECT_THAT(extend(gradient_penalty, {"train.slope.in.wrt=fake"}),
              ElementsAre(says("does not depend on")));
}

TEST_F(Plan, RefusesGradientsThatCannotBeRight) {
  for (const char* argument :
       {"train.g_backward.in=detach(balanced)", "train.g_backward.in=where(balanced, 0, 1)"}) {
    EXPECT_THAT(gan({argument}), ElementsAre(says("no gradient flows", "'g' (codec)"))) << argument;
  }
  EXPECT_THAT(gan({"optimizer.d.models=['critic', 'codec']"}),
              ElementsAre(says("'g_update' has changed the model 'codec'")));
  EXPECT_THAT(gan({"optimizer.d.models=['critic', 'codec']", "train.g_update.after=d_backward"}),
              IsEmpty());
  EXPECT_THAT(gan({"train.average.to=critic", "train.average.after=g_update"}),
              ElementsAre(says("'average' has changed the model 'critic'")));
  EXPECT_THAT(gan({"train.g_update.in=l_t"}),
              ElementsAre(says("must read a node that has an optimizer")));
}

}  // namespace
}  // namespace flowrun::test
