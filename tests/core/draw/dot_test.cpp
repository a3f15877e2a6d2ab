#include "core/draw/dot.h"

#include "core/draw/graphviz.h"
#include "tests/core/graph_test.h"

namespace flowrun::test {
namespace {

using testing::Not;

class DotDrawing : public GraphTest {
 protected:
  [[nodiscard]] std::string dot(DrawOptions options = {}) const {
    options.diagnostics = loaded.diagnostics;
    return draw_dot(graph(), options);
  }

  /// The statement that starts with `start`; empty if there is none.
  static std::string statement(const std::string& dot, const std::string& start) {
    const std::size_t at = dot.find("  " + start + " [");
    return at == std::string::npos ? "" : dot.substr(at, dot.find('\n', at) - at);
  }
  static std::string box(const std::string& dot, const std::string& id) {
    return statement(dot, '"' + id + '"');
  }
  static std::string edge(const std::string& dot, const std::string& from, const std::string& to) {
    return statement(dot, '"' + from + "\" -> \"" + to + '"');
  }
};

constexpr const char* red = "color=\"#c00000\"";

TEST_F(DotDrawing, ShowsLanesPortsAndConditions) {
  ASSERT_THAT(gan(), IsEmpty());
  const std::string drawn = dot({.flow = "train"});
  EXPECT_THAT(drawn, says("gan, preset demo", "data lane", "step lane", "background lane"));
  EXPECT_THAT(box(drawn, "train.d_backward"), says("backward: d", "when step &gt;= ", "dashed"));
  EXPECT_THAT(box(drawn, "train.log"), HasSubstr("every 100 steps"));
  EXPECT_THAT(box(drawn, "train.score"), HasSubstr("updates"));
  EXPECT_THAT(edge(drawn, "train.fake", "train.balanced"), HasSubstr("audio → at"));
  EXPECT_THAT(edge(drawn, "train.g_update", "train.average"), says("dotted", "needs"));
  EXPECT_THAT(drawn, Not(HasSubstr("valid.fake")));
  EXPECT_THAT(dot(), HasSubstr("valid.fake"));
}

TEST_F(DotDrawing, LeavesOutPrunedNodes) {
  ASSERT_THAT(gan({"train.d_backward.when=false"}), IsEmpty());
  EXPECT_THAT(dot(), Not(HasSubstr("train.d_backward")));
  EXPECT_THAT(box(dot(), "optimizer d"), HasSubstr("adam"));
}

TEST_F(DotDrawing, JoinsModelsAndOptimizersToTheirNodes) {
  ASSERT_THAT(gan(), IsEmpty());
  const std::string drawn = dot();
  EXPECT_THAT(box(drawn, "train model codec_ema"), HasSubstr("copy of codec"));
  EXPECT_NE(edge(drawn, "train model codec", "train.fake"), "");
  EXPECT_NE(edge(drawn, "train model critic", "train.stft"), "");
  EXPECT_NE(edge(drawn, "valid model codec", "valid.fake"), "");
  EXPECT_THAT(edge(drawn, "train model codec_ema", "train.score"), HasSubstr("as codec"));
  // These run up the page.
  EXPECT_THAT(edge(drawn, "train model codec_ema", "train.average"), says("writes", "dir=back"));
  EXPECT_THAT(edge(drawn, "train optimizer g", "train.g_update"), says("steps", "dir=back"));
  EXPECT_THAT(edge(drawn, "train model codec", "train optimizer g"), says("trains", "dir=back"));
}

TEST_F(DotDrawing, FoldsSubgraphsWithTheirConditions) {
  ASSERT_THAT(gan({"train.stft.when='step > 7'"}), IsEmpty());
  const std::string drawn = dot();
  EXPECT_THAT(box(drawn, "train.stft"), says("judge", "when step &gt; 7"));
  EXPECT_THAT(edge(drawn, "train.stft", "train.balanced"), HasSubstr("adv → terms.g"));
  EXPECT_THAT(drawn, Not(HasSubstr("stft/")));
}

TEST_F(DotDrawing, UnfoldsSubgraphsByNameOrAll) {
  ASSERT_THAT(load(R"toml(
subgraph.inner = { inputs = ["x"], outputs = "twice" }
inner.twice = { type = "expr", in = "2 * x" }
subgraph.outer = { inputs = ["x"], outputs = "deep" }
outer.deep = { type = "inner", in = "x" }
flow.train = {}
train.a = { type = "outer", in = "step" }
train.b = { type = "outer", in = "a" }
train.log = { type = "log", in = "b" }
)toml"),
              IsEmpty());
  const auto seen = [&](const DrawOptions& options) {
    Texts found;
    for (const std::string name : {"a", "a/deep", "a/deep/twice", "b", "b/deep", "b/deep/twice"}) {
      if (!box(dot(options), "train." + name).empty()) found.push_back(name);
    }
    return found;
  };
  EXPECT_THAT(seen({}), ElementsAre("a", "b"));
  EXPECT_THAT(seen({.unfold = {"a"}}), ElementsAre("a/deep", "b"));
  EXPECT_THAT(seen({.unfold = {"train.b/deep"}}), ElementsAre("a", "b/deep/twice"));
  EXPECT_THAT(seen({.unfold = {"outer"}}), ElementsAre("a/deep", "b/deep"));
  EXPECT_THAT(seen({.unfold_all = true}), ElementsAre("a/deep/twice", "b/deep/twice"));
}

TEST_F(DotDrawing, ColoursNodesByTheirShareOfTheTime) {
  ASSERT_THAT(gan(), IsEmpty());
  DrawOptions options{.seconds = {{"train.fake", 6},
                                  {"train.stft/on_real", 0.5},
                                  {"train.stft/on_fake", 1.5},
                                  {"train.score", 2},
                                  {"valid.fake", 0.05}}};
  EXPECT_THAT(box(dot(options), "train.fake"), says("6 s, 60.0%", "#fc8452"));
  EXPECT_THAT(box(dot(options), "train.stft"), says("2 s, 20.0%", "#feb24c"));
  EXPECT_THAT(box(dot(options), "train.g_update"),
              testing::AllOf(HasSubstr("#ffffff"), Not(HasSubstr("%"))));
  EXPECT_THAT(dot(options), says("under 1%", "30% or more"));
  options.steps = 100;
  options.run_seconds = 12;
  EXPECT_THAT(box(dot(options), "train.fake"), HasSubstr("60 ms, 50.0%"));
  EXPECT_THAT(box(dot(options), "valid.fake"), HasSubstr("500 µs, 0.4%"));
}

TEST_F(DotDrawing, KeepsANodeOfUnknownTypeInItsPlace) {
  ASSERT_THAT(gan({"train.balanced.type=balancre"}), ElementsAre(HasSubstr("balancre")));
  const std::string drawn = dot();
  EXPECT_THAT(box(drawn, "train.balanced"), says(red, "there is no node type"));
  EXPECT_THAT(edge(drawn, "train.l_t", "train.balanced"), HasSubstr(red));
  EXPECT_THAT(edge(drawn, "train.stft", "train.balanced"), HasSubstr(red));
  EXPECT_THAT(edge(drawn, "train.balanced", "train.g_backward"), HasSubstr(red));
  EXPECT_THAT(box(drawn, "train.g_backward"), says("backward: g"));
  EXPECT_THAT(box(drawn, "train.g_backward"), Not(HasSubstr(red)));
  EXPECT_THAT(render_with_graphviz(drawn, "svg"), HasSubstr("balancre"));
}

TEST_F(DotDrawing, MarksABadOptionAndLeavesItsSoundWiresAlone) {
  ASSERT_THAT(gan({"train.load.seconds=-1"}), testing::SizeIs(1));
  EXPECT_THAT(box(dot(), "train.load"), says(red, "seconds"));
  EXPECT_THAT(edge(dot(), "train.files", "train.load"), HasSubstr("solid"));
}

TEST_F(DotDrawing, UnfoldsTheSubgraphAroundAMistake) {
  ASSERT_THAT(gan({"judge.on_fake.type=froward"}), testing::SizeIs(1));
  const std::string drawn = dot();
  EXPECT_THAT(box(drawn, "train.stft/on_fake"), says(red, "froward"));
  EXPECT_NE(edge(drawn, "train.stft/on_fake", "train.stft/adv"), "");
  EXPECT_NE(box(drawn, "train.stft/on_real"), "");
  EXPECT_EQ(box(drawn, "train.stft"), "");
}

TEST_F(DotDrawing, ListsMistakesOutsideNodes) {
  ASSERT_THAT(gan({"model.critic.type=critique"}), testing::SizeIs(1));
  EXPECT_THAT(dot(), HasSubstr("error: there is no model type &apos;critique&apos;"));
  EXPECT_THAT(box(dot(), "model critic"), HasSubstr(red));
}

TEST_F(DotDrawing, KeepsUsersTextAsText) {
  ASSERT_THAT(extend(R"toml(
train.log.in.'<b>"\N&lt;]]>\' = "l_t"
train.log.in."two\nlines\uFFFF" = "fake"
train.'a"--> <i>\' = { type = '</font>&x;' }
)toml"),
              testing::SizeIs(1));
  const std::string svg = render_with_graphviz(dot(), "svg");
  EXPECT_THAT(svg, says(R"(&lt;b&gt;&quot;\N&amp;lt;]]&gt;\</text>)", "two\\", "lines\uFFFD",
                        "&lt;i&gt;\\</text>", "&lt;/font&gt;&amp;x;"));
  EXPECT_THAT(svg, Not(testing::AnyOf(HasSubstr("<b>"), HasSubstr("<i>"))));
}

TEST(Graphviz, PassesOnItsComplaint) {
  EXPECT_THAT([] { render_with_graphviz("digraph {", "svg"); },
              testing::ThrowsMessage<std::runtime_error>(HasSubstr("syntax error")));
}

}  // namespace
}  // namespace flowrun::test
