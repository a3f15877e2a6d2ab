#include <fmt/format.h>

#include "tests/core/graph_test.h"

namespace flowrun::test {
namespace {

using NodeCheck = GraphTest;

TEST_F(NodeCheck, BindsWiresAndFillsDefaults) {
  ASSERT_THAT(
      gan({"train.fake.grad=step > 2", "train.log.in.note={value='l_t'}", "train.l_t.otherwise=0"}),
      IsEmpty());
  EXPECT_THAT(node("fake").outputs, ElementsAre("audio", "commitment"));
  EXPECT_EQ(node("fake").wires.back().port, "grad");
  EXPECT_TRUE(node("fake").wires.back().optional);
  EXPECT_EQ(node("log").wires.back().expr.value.str(), "\"l_t\"");
  EXPECT_EQ(node("balanced").wires.at(2).port, "terms.g");
  EXPECT_EQ(node("balanced").wires.at(2).gradient, Gradient::root);
  EXPECT_EQ(node("load").options.text("short"), "pad");
  EXPECT_THAT(node("score").outputs, ElementsAre("error"));
  EXPECT_EQ(node("score").every->optimizer, 0);
  EXPECT_EQ(node("l_t").otherwise.at(0)->str(), "0");
}

TEST_F(NodeCheck, OtherwiseGoesByPort) {
  const std::string graph =
      "[train.a]\ntype = 'expr'\nin = { x = 1, y = 2 }\n[train.b]\ntype = 'expr'\nin = { y = 3, x "
      "= 4 }\nwhen = 'step > 1'" +
      logging("b.x");
  ASSERT_THAT(load(graph, {"train.b.otherwise=a"}), IsEmpty());
  EXPECT_EQ(node("b").otherwise.at(0)->str(), "a.y");
  EXPECT_EQ(node("b").otherwise.at(1)->str(), "a.x");
  ASSERT_THAT(load(graph, {"train.b.otherwise.x=a.y"}), IsEmpty());
  EXPECT_FALSE(node("b").otherwise.at(0));
  EXPECT_THAT(load(graph, {"train.b.otherwise.z=1"}),
              ElementsAre(says("no output of this node named 'z'")));
  EXPECT_THAT(load(graph, {"train.log.in=b"}), ElementsAre(says("several outputs: y, x")));
}

TEST_F(NodeCheck, EachMistakeGivesOneError) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"train.fake.type=forwrd", "did you mean 'forward'?"},
      {"train.files.type=file", "did you mean 'files'?"},
      {"train.data.type=bach", "did you mean 'batch'?"},
      {"train.fake.model=codek", "did you mean 'codec'?"},
      {"train.fake.model=codec.encod", "did you mean 'encode'?"},
      {"train.fake.in={adio='data.audio'}", "did you mean 'audio'?"},
      {"train.fake.in.audio.remove=true", "needs the input 'audio'"},
      {"train.data.size.remove=true", "needs the option 'size'"},
      {"train.data.in.size=1", "an output 'size' of its own"},
      {"train.load.short=wrp", "did you mean 'wrap'?"},
      {"train.load.seconds=0", "above 0, not 0"},
      {"train.l_t.in=fake.adio", "did you mean 'audio'?"},
      {"train.l_t.in=stft.d", "'stft' is not above"},
      {"train.l_t.in=['fake']", "not an expression"},
      {"train.l_t.in=state.p", "no [state] value 'p'"},
      {"train.l_t.in=updates.h", "no optimizer 'h'"},
      {"train.log.in.x=average", "has no outputs"},
      {"train.log.every=0", "when = false"},
      {"train.log.every=step", "'step' cannot be read here"},
      {"train.log.every={'updates.h'=1}", "no optimizer 'h'"},
      {"train.log.needs=g_updat", "did you mean 'g_update'?"},
      {"train.balanced.weights.x=1", "each term needs one weight"},
      {"train.balanced.weights.t=-1", "at least 0"},
      {"train.d_backward.optimizer=critic", "choose from: g, d"},
      {"train.score.flow=vaild", "did you mean 'valid'?"},
      {"train.score.models.codec=critic", "cannot stand in"},
      {"valid.means.type=maen", "did you mean 'mean'?"},
      {"flow.valid.output=means", "did you mean 'outputs'?"},
      {"flow.train.steps=batch", "write ${batch}"},
      {"flow.train.until=random() < 1", "cannot draw"},
      {"model.codec.type=codek", "did you mean 'codec'?"},
      {"model.codec.ratios=3", "write [3]"},
      {"model.codec_ema.filters=3", "set it on 'codec'"},
      {"model.codec_ema.copy_of=later", "no earlier model 'later'"},
      {"optimizer.g.models=['codek']", "did you mean 'codec'?"},
      {"optimizer.g.models=[]", "models is empty"},
      {"optimizer.g.type=adma", "did you mean 'adam'?"},
      {"init.models=['codek']", "did you mean 'codec'?"}};
  for (const auto& [argument, expected] : cases)
    EXPECT_THAT(gan({argument}), ElementsAre(says("error: ", expected))) << argument;
}

TEST_F(NodeCheck, ReportsAllMistakesInFileOrder) {
  EXPECT_THAT(
      extend("[valid.load]\nseconds = -1\n[train.load]\nshort = 3\n[model.codec]\nfilters = 0"),
      ElementsAre(says("graph.toml:4:11: error: valid.load: "), says("graph.toml:6:9"),
                  says("graph.toml:8:11")));
  EXPECT_FALSE(loaded.ok());
}

TEST_F(NodeCheck, StopsAtAHundredErrorsAndKeepsThemPrintable) {
  std::string text = "[flow.train]\n";
  for (int i = 0; i < 500; ++i) text += fmt::format("[train.n{}]\ntype = \"\\u001b[2J\"\n", i);
  const Texts errors = load(text);
  ASSERT_EQ(errors.size(), 101);
  EXPECT_THAT(errors.front(), says("'\\x1b[2J'"));
  EXPECT_THAT(errors.back(), says("stopped after 100 errors"));
}

TEST_F(NodeCheck, SetWritesOnlyDeclaredState) {
  const std::string graph =
      "state.count = 0\n[flow.train]\nuntil = 'state.count > 3'\n[train.a]\ntype = 'set'\nin.count "
      "= 'state.count + 1'";
  ASSERT_THAT(load(graph), IsEmpty());
  EXPECT_EQ(train().until->args.at(0).kind, Expr::Kind::state);
  EXPECT_THAT(load(graph, {"train.a.in.cuont=1"}), ElementsAre(says("did you mean 'count'?")));
  EXPECT_THAT(load(graph, {"state.count=a"}), ElementsAre(says("a flag or a number")));
}

TEST_F(NodeCheck, InitMapsModels) {
  ASSERT_THAT(extend("[init]\nfrom = '/run'\nmodels = { codec = 'codec_ema' }"), IsEmpty());
  EXPECT_THAT(graph().init.models, ElementsAre(testing::Pair("codec", "codec_ema")));
  ASSERT_THAT(gan({"init.models=['critic']"}), IsEmpty());
  EXPECT_THAT(graph().init.models, ElementsAre(testing::Pair("critic", "critic")));
}

TEST_F(NodeCheck, AnEvaluatedFlowMustEndAndNotTrain) {
  EXPECT_THAT(gan({"train.score.flow=train"}), ElementsAre(says("train -> train")));
  EXPECT_THAT(gan({"flow.valid.until=updates.g > 5"}), ElementsAre(says("never ends")));
  EXPECT_THAT(gan({"flow.valid.until=step > 5"}), IsEmpty());
  EXPECT_THAT(extend("[flow.outer]\n[outer.a]\ntype = 'eval'\nflow = 'train'"),
              ElementsAre(says("updates an optimizer")));
  EXPECT_THAT(load_request({.file = gan_file(), .flow = "vaild"}),
              ElementsAre(says("did you mean 'valid'?")));
}

}  // namespace
}  // namespace flowrun::test
