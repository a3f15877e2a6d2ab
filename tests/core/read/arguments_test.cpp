#include "core/report.h"
#include "tests/core/graph_test.h"

namespace flowrun::test {
namespace {

using Arguments = GraphTest;

TEST_F(Arguments, CommandLineBeatsPresetBeatsFile) {
  ASSERT_THAT(gan({"data=/a"}), IsEmpty());
  EXPECT_EQ(param("batch"), "8");
  ASSERT_THAT(gan({"data=/a"}, "demo"), IsEmpty());
  EXPECT_EQ(param("batch"), "2");
  EXPECT_EQ(node("load").options.number("seconds"), 0.5);
  ASSERT_THAT(gan({"batch=3", "train.load.seconds=2"}, "demo"), IsEmpty());
  EXPECT_EQ(node("data").options.integer("size"), 3);
  EXPECT_EQ(node("load").options.number("seconds"), 2);
}

TEST_F(Arguments, APresetRemovesOnlyWhenItIsUsed) {
  ASSERT_THAT(extend("", {}, "tiny"), IsEmpty());
  EXPECT_EQ(index_of(train().nodes, "score"), -1);
  ASSERT_THAT(extend("", {}, "demo"), IsEmpty());
  EXPECT_GT(index_of(train().nodes, "score"), 0);
}

TEST_F(Arguments, AnUnsetParamChoosesItsPresetAndSaysSo) {
  gan();
  EXPECT_EQ(graph().preset, "demo");
  EXPECT_THAT(graph().notices, ElementsAre("No data given.", HasSubstr("'demo'")));
  gan({}, "tiny");
  EXPECT_EQ(graph().preset, "tiny");
  EXPECT_THAT(graph().notices, ElementsAre("No data given."));
  gan({"data=/a"});
  EXPECT_EQ(graph().preset, "");
  EXPECT_THAT(graph().notices, IsEmpty());
  ASSERT_THAT(extend("params.data = '/a'"), IsEmpty());
  EXPECT_THAT(graph().notices, IsEmpty());
}

TEST_F(Arguments, ReadValuesAsTheParamExpects) {
  const std::string graph = R"([params]
count = 5
rate = 0.5
length = "5 * epoch_steps"
name = { type = "text", default = "" }
data = { type = "path", optional = true }
on = true
sure = { type = "integer", default = 1 }
)" + logging("1");
  const auto value = [&](const std::string& argument) {
    EXPECT_THAT(load(graph, {argument}), IsEmpty());
    return param(argument.substr(0, argument.find('=')));
  };
  const std::string here = std::filesystem::current_path();
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"count=1e4", "10000"},
      {"count=5*epoch_steps", "\"5*epoch_steps\""},
      {"count=1#2", "\"1#2\""},
      {"rate=1", "1.0"},
      {"length=500", "500"},
      {"name=007", "\"007\""},
      {"name=${count}=x", "\"${count}=x\""},
      {"data=123", "\"" + here + "/123\""},
      {"data=./a//b/", "\"" + here + "/a/b\""},
      {"data=/link/../a", "\"/link/../a\""},
      {"data=builtin:tones", "\"builtin:tones\""},
      {"data=", "none"},
      {"data=[a]", "\"" + here + "/[a]\""},
      {"data=['/a', {path='b', weight=2}]",
       R"(["/a", { path = ")" + here + R"(/b", weight = 2 }])"},
      {"seed=7", "7"}};
  for (const auto& [argument, expected] : cases) EXPECT_EQ(value(argument), expected) << argument;
  if (const char* home = std::getenv("HOME")) {
    EXPECT_EQ(value("data=~/a"), Literal((std::filesystem::path(home) / "a").string()).str());
  }
  EXPECT_THAT(load(graph, {"on=no"}), ElementsAre(says("command line:1:4", "true or false")));
  EXPECT_THAT(load(graph, {"sure=2*epoch_steps"}), ElementsAre(says("must be an integer")));
}

TEST_F(Arguments, ReachAnyKeyByItsPath) {
  ASSERT_THAT(gan({"model.codec.filters=8", "init.partial=true", "init=/w",
                   "judge.adv.in=-mean(on_fake)", "lr.peak=0.5", "train.stft/d.when=step>3",
                   "train.average.remove=true", "train.log.in={a='l_t'}"}),
              IsEmpty());
  EXPECT_EQ(graph().models[2].options.integer("filters"), 8);
  EXPECT_TRUE(graph().init.partial);
  EXPECT_EQ(graph().init.from, "/w");
  EXPECT_EQ(node("stft/adv").wires[0].expr.str(), "-mean(stft/on_fake.logits)");
  EXPECT_EQ(setting("optimizer.g.lr.peak").value, "0.5");
  EXPECT_EQ(setting("train.stft/d.when").value, "\"step > 3\"");
  EXPECT_EQ(index_of(train().nodes, "average"), -1);
  EXPECT_EQ(node("log").wires.size(), 1);
}

TEST_F(Arguments, MistakesPointAtTheArgument) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"bacth=4", "did you mean 'batch'?"},
      {"batch", "name=value"},
      {"batch=0", "at least 1, not 0"},
      {"batch=2.5", "an integer, not 2.5"},
      {"trian.load.seconds=1", "did you mean 'train'?"},
      {"train.load.secnds=1", "did you mean 'seconds'?"},
      {"train.stft/avd.when=1", "did you mean 'stft/adv'?"},
      {"flow.trian.steps=1", "did you mean 'train'?"},
      {"state.p=1", "there is no state 'p'"},
      {"seed=-1", "at least 0"},
      {"steps=5 *", "expected a value"},
      {"d_start=epoch_stpes", "did you mean 'epoch_steps'?"},
      {"steps=1.5", "an integer"}};
  for (const auto& [argument, expected] : cases) {
    EXPECT_THAT(gan({argument}),
                ElementsAre(says("command line:1:", "    " + argument + "\n", expected)));
  }
  EXPECT_THAT(gan({}, "dmeo"), ElementsAre(says("no preset 'dmeo'", "did you mean 'demo'?")));
  EXPECT_THAT(extend("[preset.big]\nbatch = 0", {}, "big"), ElementsAre(says("graph.toml:4:9")));
  EXPECT_THAT(extend("[preset.big]\nbacth = 9"), ElementsAre(says("graph.toml:4:1", "'batch'")));
}

}  // namespace
}  // namespace flowrun::test
