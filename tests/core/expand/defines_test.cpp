#include <fmt/format.h>

#include "tests/core/graph_test.h"

namespace flowrun::test {
namespace {

class GraphDefines : public GraphTest {
 protected:
  /// The wire that logs the expression, or else the first mistake.
  std::string expanded(const std::string& defines, const std::string& expression,
                       const Texts& overrides = {}) {
    const Texts mistakes =
        load("params.n = 3\n[define]\n" + defines + logging(expression), overrides);
    return mistakes.empty() ? node("log").wires[0].expr.str() : mistakes.front();
  }
};

TEST_F(GraphDefines, ArePutInAsWholeExpressions) {
  const std::string defines = R"x(
"gap(a, b)"  = "abs(a - b)"
"twice(a)"   = "2 * gap(a, ${n})"
later        = "step + 1"
half         = 0.5
"capture(step)" = "later - step"
)x";
  EXPECT_EQ(expanded(defines, "gap(later, later) * later * half"),
            "abs(step + 1 - (step + 1)) * (step + 1) * 0.5");
  EXPECT_EQ(expanded(defines, "twice(epoch)"), "2 * abs(epoch - 3)");
  EXPECT_EQ(expanded(defines, "${twice(n + 4)}"), "8");
  EXPECT_EQ(expanded(defines, "2 * ${later}"), "2 * (step + 1)");
  EXPECT_EQ(expanded(defines, "capture(7)"), "step + 1 - 7");
  EXPECT_EQ(expanded(defines, "twice(epoch)", {"define.gap(x, y)=x / y", "n=5"}),
            "2 * (epoch / 5)");
}

TEST_F(GraphDefines, MistakesNameTheUseAndTheDefinition) {
  const std::string define = "\"f(a)\" = 'a + stpe'";
  EXPECT_THAT(expanded(define, "f(1)"),
              says("train.log", "'stpe'", "in the define 'f' at", ":4:1", "did you mean 'step'"));
  EXPECT_THAT(expanded(define, "f(1, 2)"),
              says("train.log", ":4:1", "cannot take 2 arguments; write f(a)"));
  EXPECT_THAT(expanded("\"mine(a)\" = 'a'", "mien(1)"), says("did you mean 'mine'"));
  EXPECT_THAT(expanded("unused = '1 +'", "1"),
              says(":4:", "in the define 'unused'", "expected a value"));
  EXPECT_THAT(expanded("a = 'b'\nb = 'a'", "1"), says("a define cannot use itself: a -> b -> a"));
  EXPECT_THAT(expanded("a = '${a}'", "1"), says("a define cannot use itself: a -> a"));
  EXPECT_THAT(expanded("\"abs(a)\" = 'a'", "1"), says("'abs' is a built-in function"));
  EXPECT_THAT(expanded("\"f(a, a)\" = 'a'", "1"), says("cannot read the arguments"));
  EXPECT_THAT(expanded("\"f(a)\" = 'a'\nf = '1'", "1"), says("already defined"));
}

TEST_F(GraphDefines, ThatGrowWithoutBoundAreRefused) {
  std::string doubling = "\"f0(x)\" = 'x + x'\n";
  std::string chain = "g40 = '1'\n";
  for (int level = 0; level < 40; ++level) {
    doubling += fmt::format("\"f{0}(x)\" = 'f{1}(f{1}(x))'\n", level + 1, level);
    chain += fmt::format("g{} = 'g{}'\n", level, level + 1);
  }
  EXPECT_THAT(expanded(doubling, "f40(step)"), says("more than 20000 parts"));
  EXPECT_THAT(expanded(chain, "g0"), says("more than 32 deep"));
}

TEST_F(GraphDefines, ANodeHidesOneOfItsNameAndMayBeAnArgumentWithPorts) {
  ASSERT_THAT(load(R"x([define]
x = "step"
"first(pair)" = "pair.a"
[flow.train]
[train]
x    = "x + 1"
pair = { type = "expr", in = { a = "x", b = 2 } }
log  = { type = "log", in.value = "first(pair)" }
)x"),
              IsEmpty());
  EXPECT_EQ(node("x").wires[0].expr.str(), "step + 1");
  EXPECT_EQ(node("pair").wires[0].expr.str(), "x.value");
  EXPECT_EQ(node("log").wires[0].expr.str(), "pair.a");
}

TEST_F(GraphDefines, AStringReplacesAWholeNodeAndTakesFurtherKeys) {
  const std::string graph = R"([flow.train]
[train]
a   = { type = "expr", in = 1, when = "step > 2" }
b   = "a + 1"
log = { type = "log", in.value = "b" }
)";
  ASSERT_THAT(load(graph, {"train.a=step * 2", "train.b.when=step > 5"}), IsEmpty());
  EXPECT_EQ(node("a").wires[0].expr.str(), "step * 2");
  EXPECT_FALSE(node("a").when);
  EXPECT_TRUE(node("b").when);
  ASSERT_THAT(load(graph), IsEmpty());
  const Texts settings = all_settings();
  ASSERT_THAT(load_request({.file = folder.write("stored.toml", loaded.graph.resolved_toml)}),
              IsEmpty());
  EXPECT_EQ(all_settings(), settings);
}

TEST_F(GraphDefines, IfAndElseAreWhere) {
  EXPECT_EQ(expanded("", "1 + step if step > 1 or epoch else 2 if ${n > 1} else 3"),
            "where(step > 1 or epoch, 1 + step, 2)");
  EXPECT_THAT(expanded("", "1 if step"), says("expected 'else'"));
  EXPECT_EQ(expanded("", "[strides(160), strides(256), strides(441), strides(2)]"),
            "[[10, 4, 2, 2], [8, 8, 2, 2], [21, 21], [2]]");
}

}  // namespace
}  // namespace flowrun::test
