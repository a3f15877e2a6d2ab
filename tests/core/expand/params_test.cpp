#include <fmt/format.h>

#include "core/report.h"
#include "tests/core/graph_test.h"

namespace flowrun::test {
namespace {

using GraphParams = GraphTest;

TEST_F(GraphParams, KeepTheirTypeWholeAndTheirMeaningSpliced) {
  ASSERT_THAT(load(R"([params]
twice = "${n * 2}"
n = 3
sum = "step + 1"
double = "${sum} * 2"
name = "it's"
folder = "${name}/${n}$${n}"
list = [1, "${n}"]
table = { a = "${n}", b = "${init}" }
)" + logging("[${double} ** 2, choice(${list}), '${name}']")),
              IsEmpty());
  EXPECT_EQ(param("twice"), "6");
  EXPECT_EQ(param("folder"), "\"it's/3${n}\"");
  EXPECT_EQ(param("table"), "{ a = 3 }");
  EXPECT_EQ(node("log").wires[0].expr.str(), "[((step + 1) * 2) ** 2, choice([1, 3]), 'it\\'s']");
}

TEST_F(GraphParams, AKeyThatIsNoneIsNotWritten) {
  ASSERT_THAT(extend("params.crop = { optional = true }\ntrain.load.seconds = "
                     "'${crop}'\ntrain.load.cache = '${crop}/x'\ntrain.log.every = '${crop}'",
                     {"data=/a"}),
              IsEmpty());
  EXPECT_EQ(node("load").options.number("seconds"), 1);
  EXPECT_FALSE(node("load").options.has("cache"));
  EXPECT_FALSE(node("log").every);
}

TEST_F(GraphParams, AreCheckedAgainstTheirDeclaration) {
  const std::string graph =
      "[params]\nn = { default = 2, min = 1, max = 4 }\nkind = { default = 'hinge', choices = "
      "['hinge', 'l2'] }" +
      logging("${n}");
  EXPECT_THAT(load(graph, {"n=5"}), ElementsAre(says("at least 1 and at most 4, not 5")));
  EXPECT_THAT(load(graph, {"n=abc"}), ElementsAre(says("must be a number")));
  EXPECT_THAT(load(graph, {"kind=hing"}), ElementsAre(says("did you mean 'hinge'?")));
  EXPECT_THAT(load("params.n = { type = 'integer', defualt = 1 }" + logging("${n}")),
              ElementsAre(says("did you mean 'default'?")));
}

TEST_F(GraphParams, OneWithoutAValueMattersOnlyWhereItIsRead) {
  const std::string text =
      "params.input = { type = 'path', help = 'What to pack' }\n[flow.pack]\n[pack.a]\ntype = "
      "'log'\nin.x.value = '${input}'";
  ASSERT_THAT(extend(text), IsEmpty());
  EXPECT_THAT(names_of(graph().flows), ElementsAre("train", "valid"));
  const auto is_missed = ElementsAre(says("'input' has no value", "add input=...", "What to pack"));
  EXPECT_THAT(load_request({.file = folder / "graph.toml", .flow = "pack"}), is_missed);
  EXPECT_THAT(
      load_request({.file = folder / "graph.toml", .flow = "pack", .only_to_inspect = true}),
      IsEmpty());
  EXPECT_THAT(names_of(graph().flows), ElementsAre("train", "valid", "pack"));
  EXPECT_THAT(extend(text, {"valid.files.path=${input}"}), is_missed);
  EXPECT_THAT(extend(text, {"valid.files.path=${input}", "train.score.when=false"}), IsEmpty());
  EXPECT_THAT(extend(text, {"valid.means.in.x=${input}"}), is_missed);
  EXPECT_THAT(extend(text, {"model.codec.weights=${input}"}), is_missed);
}

TEST_F(GraphParams, NameTheirMistakes) {
  EXPECT_THAT(load("[params]\na = '${b}'\nb = '${a}'" + logging("${a} + ${b}")),
              ElementsAre(says("a -> b -> a")));
  EXPECT_THAT(load("params.rate = 1" + logging("${rat}")),
              ElementsAre(says("did you mean 'rate'?")));
  EXPECT_THAT(load("params.rate = 1" + logging("rate")), ElementsAre(says("write ${rate}")));
  EXPECT_THAT(load("params.rate = 1" + logging("${rate // 2}"), {"rate=x"}),
              ElementsAre(says("not a number", "rate = \"x\" (command line")));
  EXPECT_THAT(load(logging("${random()}")), ElementsAre(says("before the run")));
  EXPECT_THAT(load(logging("${seed")), ElementsAre(says("closing }")));
}

TEST_F(GraphParams, CannotGrowWithoutBound) {
  for (const char* pattern :
       {"'@@@@@@@@'", "['@', '@', '@', '@', '@', '@']", "'${#+#+#+#+#+#+#+#}'"}) {
    std::string text = "[params]\np0 = 'laughs'\n";
    for (int i = 1; i < 20; ++i) {
      text += fmt::format("p{} = ", i);
      for (const char c : std::string_view(pattern)) {
        text += c == '@'   ? fmt::format("${{p{}}}", i - 1)
                : c == '#' ? fmt::format("p{}", i - 1)
                           : std::string(1, c);
      }
      text += '\n';
    }
    EXPECT_THAT(load(text + logging("1")), ElementsAre(says(" bytes"))) << pattern;
  }
  std::string chain = "[params]\n";
  for (int i = 0; i < 1000; ++i) chain += fmt::format("p{} = '${{p{}}}'\n", i, i + 1);
  EXPECT_THAT(load(chain), ElementsAre(says("more than 32 deep")));
}

}  // namespace
}  // namespace flowrun::test
